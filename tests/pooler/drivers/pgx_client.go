// Two connections take turns, as test_drivers.py describes. The argument is a URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgconn"
	"github.com/jackc/pgx/v4"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	ctx := context.Background()
	writer, reader := must(pgx.Connect(ctx, os.Args[1])), must(pgx.Connect(ctx, os.Args[1]))
	const insert = "insert into t values ($1)"
	for n := 1; n <= 10; n++ {
		batch := &pgx.Batch{}
		batch.Queue("begin")
		batch.Queue(insert, n)
		batch.Queue("commit")
		check(writer.SendBatch(ctx, batch).Close())
		var sum int64
		check(reader.QueryRow(ctx, "select sum(n) from t where n <= $1", n).Scan(&sum))
		fmt.Println(sum)
	}
	var failure *pgconn.PgError
	if _, err := writer.Exec(ctx, insert, 1); errors.As(err, &failure) {
		fmt.Println(failure.Code)
	}
	must(writer.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromRows([][]any{{11}})))
}
