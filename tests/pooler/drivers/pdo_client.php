<?php
// Usage: php pdo_client.php DSN NAME COUNT
// Each request has a connection of its own, as under a web server. Prints the id of each new row.

[, $dsn, $name, $count] = $argv;
for ($request = 0; $request < $count; $request++) {
    $db = new PDO("pgsql:$dsn", options: [PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION]);
    $insert = $db->prepare('insert into orders (label) values (?)');
    $insert->execute(["$name-$request"]);
    $insert = null;  // PDO sends DEALLOCATE.
    $id = $request % 2 ? $db->lastInsertId() : $db->lastInsertId('orders_id_seq');
    echo "$name-$request $id\n";
    $db = null;
}
