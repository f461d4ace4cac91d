// Two connections take turns, as test_drivers.py describes. The argument is a URL.
const { Client } = require("pg");

async function main() {
  const [writer, reader] = [new Client(process.argv[2]), new Client(process.argv[2])];
  await writer.connect();
  await reader.connect();
  const insert = { name: "statement", text: "insert into t values ($1)" };
  const sum = { name: "statement", text: "select sum(n) from t where n <= $1" };
  for (let n = 1; n <= 10; n++) {
    await writer.query("begin");
    await writer.query({ ...insert, values: [n] });
    await writer.query("commit");
    console.log((await reader.query({ ...sum, values: [n] })).rows[0].sum);
  }
  await writer.query({ ...insert, values: [1] }).catch((error) => console.log(error.code));
  await writer.query({ ...insert, values: [11] });
  await Promise.all([writer.end(), reader.end()]);
}

main();
