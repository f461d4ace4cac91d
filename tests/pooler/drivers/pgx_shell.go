// Obeys the commands that test_routed_drivers.py describes. The argument is a URL.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgconn"
	"github.com/jackc/pgx/v4"
)

func main() {
	ctx := context.Background()
	db, err := pgx.Connect(ctx, os.Args[1])
	if err != nil {
		panic(err)
	}
	var tx pgx.Tx
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		answer := "ok"
		switch commands.Text() {
		case "begin":
			tx, err = db.Begin(ctx)
		case "begin_read_only":
			tx, err = db.BeginTx(ctx, pgx.TxOptions{AccessMode: pgx.ReadOnly})
		case "commit":
			err = tx.Commit(ctx)
		case "rollback":
			err = tx.Rollback(ctx)
		case "write":
			_, err = db.Exec(ctx, "insert into t values ($1)", 1)
		case "read":
			err = db.QueryRow(ctx, "select count(*)::text from t where n = $1", 1).Scan(&answer)
		}
		var failure *pgconn.PgError
		if errors.As(err, &failure) {
			answer = failure.Code
		} else if err != nil {
			panic(err)
		}
		fmt.Println(answer)
	}
}
