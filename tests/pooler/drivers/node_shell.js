// Obeys the commands that test_routed_drivers.py describes. The argument is a URL.
const { createInterface } = require("readline");
const { Client } = require("pg");

async function obey(db, command) {
  if (command === "read") {
    return (await db.query("select count(*) from t where n = $1", [1])).rows[0].count;
  }
  if (command === "write") await db.query("insert into t values ($1)", [1]);
  else await db.query(command.replaceAll("_", " "));
  return "ok";
}

async function main() {
  const db = new Client(process.argv[2]);
  await db.connect();
  for await (const command of createInterface({ input: process.stdin })) {
    console.log(await obey(db, command).catch((error) => error.code));
  }
  await db.end();
}

main();
