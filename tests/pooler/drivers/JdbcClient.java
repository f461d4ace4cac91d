import java.io.StringReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.postgresql.PGConnection;

/** Two connections take turns, as test_drivers.py describes. The argument is a JDBC URL. */
public class JdbcClient {
  public static void main(String[] arguments) throws Exception {
    try (Connection writer = DriverManager.getConnection(arguments[0]);
        Connection reader = DriverManager.getConnection(arguments[0]);
        PreparedStatement insert = writer.prepareStatement("insert into t values (?)");
        PreparedStatement sum = reader.prepareStatement("select sum(n) from t where n <= ?")) {
      writer.setAutoCommit(false);
      for (int n = 1; n <= 10; n++) { // The driver prepares on the server from the fifth use.
        insert.setInt(1, n);
        insert.addBatch();
        insert.executeBatch();
        writer.commit();
        sum.setInt(1, n);
        try (ResultSet rows = sum.executeQuery()) {
          rows.next();
          System.out.println(rows.getLong(1));
        }
      }
      try {
        insert.setInt(1, 1);
        insert.execute();
      } catch (SQLException error) {
        System.out.println(error.getSQLState());
        writer.rollback();
      }
      reader.unwrap(PGConnection.class).getCopyAPI()
          .copyIn("copy t from stdin", new StringReader("11\n"));
    }
  }
}
