# Usage: perl dbi_client.pl DSN NAME COUNT
# One connection and one prepared statement serve all requests. Prints the id of each new row.

use strict;
use warnings;
use DBI;

my ($dsn, $name, $count) = @ARGV;
my $db = DBI->connect("dbi:Pg:$dsn", '', '', {RaiseError => 1, AutoCommit => 1});
my $insert = $db->prepare('insert into orders (label) values (?)');
for my $request (0 .. $count - 1) {
    $db->begin_work if $request % 3 == 2;
    $insert->execute("$name-$request");
    $db->commit unless $db->{AutoCommit};
    my $id = $db->last_insert_id(undef, undef, 'orders', undef);
    print "$name-$request $id\n";
}
$db->disconnect;
