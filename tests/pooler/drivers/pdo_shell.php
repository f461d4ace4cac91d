<?php
// Obeys the commands that test_routed_drivers.py describes. The argument is a DSN.

function run(PDO $db, string $sql): mixed {
    $statement = $db->prepare($sql);
    $statement->execute([1]);
    return $statement->fetchAll()[0][0] ?? null;  // PDO then sends DEALLOCATE.
}

$db = new PDO("pgsql:$argv[1]", options: [PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION]);
while ($command = trim(fgets(STDIN))) {
    try {
        $result = match ($command) {
            'begin' => $db->beginTransaction(),
            'begin_read_only' => $db->exec('begin read only'),
            'commit' => $db->commit(),
            'rollback' => $db->rollBack(),
            'write' => run($db, 'insert into t values (?)'),
            'read' => run($db, 'select count(*) from t where n = ?'),
        };
        echo $command == 'read' ? $result : 'ok', "\n";
    } catch (PDOException $error) {
        echo $error->getCode(), "\n";
    }
}
