"""Random functions, views and triggers that make session state, and statements that reach them."""

FUNCTIONS = ["public.f0", "public.f1", "public.f2"]
TENANT = "coalesce(current_setting('app.tenant', true), '')"
ACTIONS = [
    "null",
    "perform set_config('app.tenant', 'code', false)",
    "perform set_config('app.other', given, false)",
    "perform set_config('app.tenant', given, true)",
    "perform set_config('work_mem', '5MB', false)",
    "set app.other = 'fixed'",
    "reset app.other",
    "set search_path = one",
    "set local search_path = two",
    "set role pg_read_all_data",
    "set timezone = 'Asia/Seoul'",
    "listen news",
    "perform pg_try_advisory_lock(1)",
    "perform pg_advisory_unlock_all()",
    "create temp table if not exists scratch as select 3 as n",
    "drop table if exists pg_temp.scratch",
    "perform nextval('public.counter')",
    "perform nextval('public.counter'), currval('public.counter')",
]
CALLS = [
    *(f"select {name}('called')" for name in FUNCTIONS),
    "select r from public.window",
    "insert into public.events values (1)",
    "update public.events set n = 2 where false",
    "delete from public.events"
    " where ctid = any (array(select ctid from public.events for update skip locked))",
]


def function(random, name, actions):
    actions = actions + [f"perform {lower}('inner')" for lower in FUNCTIONS if lower < name] * 4
    body = ""
    for action in random.sample(actions, random.randint(0, 2)):
        if random.random() < 0.25 and "given" not in action:
            runner = random.choice(["execute {}", "perform public.run({})"])
            action = runner.format(f"$sql${action.replace('perform', 'select')}$sql$")
        if random.random() < 0.15:
            action = f"begin {action}; perform 1/0; exception when division_by_zero then end"
        body += f"{action}; "
    clause = random.choice(["", "", "", "set app.other = 'clause'", "set work_mem = '6MB'"])
    return f"""create or replace function {name}(given text) returns text {clause}
        language plpgsql as $$ begin {body} return {TENANT}; end $$"""


def view(random):
    calls = [f"{name}('view')" for name in FUNCTIONS]
    value = random.choice([*calls, "set_config('app.tenant', 'view', false)", TENANT, "text 'x'"])
    return f"create or replace view public.window as select {value} as r"


def trigger(random):
    sql = f"""drop trigger if exists hook on public.events;
        create or replace function public.hook() returns trigger language plpgsql as $$
        begin perform {random.choice(FUNCTIONS)}('trigger'); return coalesce(new, old); end $$;"""
    kind, timing = random.choice(
        [
            ("trigger hook before", "for each row"),
            ("trigger hook after", "for each statement"),
            ("constraint trigger hook after", "initially deferred for each row"),
        ]
    )
    events = random.choice(["insert", "insert or update or delete"])
    return f"{sql} create {kind} {events} on public.events {timing} execute function public.hook()"


def all_code(random, actions=ACTIONS):
    functions = [function(random, name, actions) for name in FUNCTIONS]
    return "; ".join([*functions, view(random), trigger(random)])


def change(random, actions=ACTIONS):
    replaced = function(random, random.choice(FUNCTIONS), actions)
    return random.choice([replaced, replaced, view(random), trigger(random)])
