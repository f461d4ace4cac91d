"""Code in the database that makes a setting, and every road by which a statement reaches it."""

WHO = "select coalesce(current_setting('app.who', true), '')"
MARK = """create function mark(who text) returns bool language plpgsql
    as $$ begin perform set_config('app.who', who, false); return true; end $$;
    create function marker() returns trigger language plpgsql
    as $$ begin perform mark('mine'); return coalesce(new, old); end $$;
    create table t (n int primary key);"""
ON_T = """create trigger m before insert or update or delete on {}
    for each row execute function marker();"""
DOMAIN = "create domain d as int check (value <> 7 or mark('mine'));"
# What is created, and the statement that reaches mark('mine') through it.
ROADS = {
    "function": ("", "select mark('mine')"),
    "procedure": ("create procedure p() language sql as $$ select mark('mine') $$", "call p()"),
    "standard body": ("create function f() returns bool return mark('mine')", "select f()"),
    "stable claim": (
        "create function f() returns text stable language sql"
        " as $$ select set_config('app.who', 'mine', false) $$",
        "select f()",
    ),
    "dynamic sql": (
        "create function run(q text) returns void language plpgsql as 'begin execute q; end'",
        "select run('select ma' || 'rk(''mine'')')",
    ),
    "row call": (
        "insert into t values (1); create function tag(t) returns bool return mark('mine')",
        "select t.tag from t",
    ),
    "argument default": (
        "create function f(b bool default mark('mine')) returns bool language sql as 'select b'",
        "select f()",
    ),
    "aggregate": (
        "create function step(int, int) returns int return mark('mine')::int;"
        " create aggregate total(int) (sfunc = step, stype = int)",
        "select total(1)",
    ),
    "view": ("create view v as select mark('mine')", "select * from (select 1) a, v"),
    "view of a built-in": (
        "create view v as select set_config('app.who', 'mine', false)",
        "table v",
    ),
    "write through a view": (
        ON_T.format("t") + "create view v as table t",
        "insert into v values (1)",
    ),
    "trigger": (ON_T.format("t"), "with w as (insert into t values (1)) select"),
    "cascade": (
        "create table child (n int references t on delete cascade);"
        " insert into t values (1); insert into child values (1);" + ON_T.format("child"),
        "delete from t",
    ),
    "partition": (
        "create table whole (n int) partition by list (n);"
        " create table part partition of whole default;" + ON_T.format("part"),
        "insert into whole values (1)",
    ),
    "rule": (
        "create rule r as on insert to t do also select mark('mine')",
        "insert into t values (1)",
    ),
    "policy": (
        "insert into t values (1); alter table t enable row level security;"
        " create policy p on t using (mark('mine'))",
        "select from t",
    ),
    "default": ("alter table t add b bool default mark('mine')", "insert into t values (1)"),
    "constraint": ("alter table t add check (mark('mine'))", "insert into t values (1)"),
    "domain": ("create domain d as int check (mark('mine'))", "select 1::d"),
    "domain column": (
        "create domain d as int check (mark('mine')); alter table t add d d",
        "insert into t values (1, 1)",
    ),
    "domain in a row": (
        "create domain d as int check (mark('mine')); alter table t add d d",
        "select '(1,1)'::t",
    ),
    "domain in a record": (
        "create domain d as int check (mark('mine'))",
        """select * from json_to_record('{"a": 1, "b": 2}') r (a int, b d)""",
    ),
    "domain in XML's columns": (
        "create domain d as int check (mark('mine'))",
        "select * from xmltable('/r' passing '<r><a>1</a></r>' columns a d)",
    ),
    "domain of an array": ("create domain d as int[] check (mark('mine'))", "select '{7}'::d"),
    "domain in an array type": (DOMAIN, "select '{7}'::_d"),
    "domain in a multirange": (
        DOMAIN + "create type span as range (subtype = d, multirange_type_name = spans);"
        " alter table t add c spans",
        "select c = '{[7,8]}' from t",
    ),
    "domain of a column that is read": (
        DOMAIN + "alter table t add c d",
        "select array[c] = '{7}' from t",
    ),
    "domain in a column's row": (
        DOMAIN + "alter table t add c d; create table u (r t)",
        "select coalesce(r, '(1,7)') from u",
    ),
    "domain in a materialized view": (
        DOMAIN + "create materialized view v as select '{1}'::d[] as c",
        "select c = '{7}' from v",
    ),
    "domain's default": (
        "create domain d as bool default mark('mine'); create domain e as d; alter table t add c e",
        "insert into t values (1)",
    ),
    "domain's base": (DOMAIN + "create domain e as d default 1", "select 7::e"),
    "domain of serialized XML": (
        "create domain d as text check (mark('mine'))",
        "select xmlserialize(content '<a/>' as d)",
    ),
    "cast of an array": (
        "create type mood as enum ('ok'); create function f(mood[]) returns int"
        " return mark('mine')::int; create cast (mood[] as int) with function f as implicit;"
        " alter table t add c mood[]; insert into t values (1, '{ok}')",
        "select chr(c) from t",
    ),
    **{
        f"function called {word}": (
            f"create function {word}(int, int) returns bool return mark('mine')",
            f"select {word}(1, 2)",
        )
        for word in ["truncate", "update", "join"]
    },
    "operator": ("create operator @#@ (rightarg = text, function = mark)", "select @#@ 'mine'"),
    "operator's negator": (
        "create function f(int, int) returns bool return mark('mine');"
        " create operator ### (leftarg = int, rightarg = int, function = f);"
        " create operator @@@ (leftarg = int, rightarg = int, function = int4eq, negator = ###)",
        "select not (n @@@ 1) from generate_series(1, 2) n",
    ),
    "variable's domain": (
        "create domain d as int check (mark('mine')); create function f() returns int"
        " language plpgsql as 'declare n d := 1; begin return n; end'",
        "select f()",
    ),
    **{
        f"operator behind {syntax}": (
            "create function f(int, bool) returns bool return mark('mine');"
            f" create operator {symbols} (leftarg = int, rightarg = bool, function = f)",
            f"select 1 {syntax} (true)",
        )
        for syntax, symbols in [("not like", "!~~"), ("in", "="), ("!=", "<>")]
    },
    "operator class": (
        "create type mood as enum ('a', 'b'); create function f(mood, mood) returns int"
        " return case when mark('mine') then enum_cmp($1, $2) end;"
        " create function less(mood, mood) returns bool language internal as 'enum_lt';"
        " create function same(mood, mood) returns bool language internal as 'enum_eq';"
        " create operator < (leftarg = mood, rightarg = mood, function = less);"
        " create operator = (leftarg = mood, rightarg = mood, function = same);"
        " create operator class moods default for type mood using btree"
        " as operator 1 <, operator 3 =, function 1 f(mood, mood);"
        " alter table t add m mood; insert into t values (1, 'b'), (2, 'a')",
        "select n from t order by m",
    ),
    **{
        f"constant call in {place}": (
            "create function f(int) returns int immutable language plpgsql"
            f" as $$ begin return public.mark('mine')::int; end $$; {setup}",
            "select from t",
        )
        for place, setup in {
            "an index": "create index on t ((n + f(1)))",
            "an inlined function": "create function g(int) returns int immutable return $1 + f(1);"
            " create index on t (g(n))",
            "a default argument": "create function g(n int, k int = f(1)) returns int immutable"
            " language plpgsql as 'begin return n; end'; create index on t (g(n))",
            "statistics": "create statistics s on (n + f(1)) from t",
        }.items()
    },
    "cast": (
        "create type mood as enum ('ok'); create function f(int) returns mood"
        " return case when mark('mine') then 'ok'::mood end;"
        " create cast (int as mood) with function f",
        "select cast(1 as mood)",
    ),
}
GRANT = "; grant all on all tables in schema public to public"


def await_catalog(pooler):
    pooler.wait_for("CATALOGS", state="current")
