import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Scanner;

/** Obeys the commands that test_routed_drivers.py describes. The argument is a JDBC URL. */
public class JdbcShell {
  static String obey(Connection db, String command) throws SQLException {
    switch (command) {
      case "begin", "begin_read_only" -> {
        db.setAutoCommit(false);
        db.setReadOnly(!command.equals("begin"));
      }
      case "commit" -> db.commit();
      case "rollback" -> db.rollback();
      case "write" -> {
        try (PreparedStatement insert = db.prepareStatement("insert into t values (?)")) {
          insert.setInt(1, 1);
          insert.execute();
        }
      }
      default -> {
        try (PreparedStatement count = db.prepareStatement("select count(*) from t where n = ?")) {
          count.setInt(1, 1);
          ResultSet rows = count.executeQuery();
          rows.next();
          return rows.getString(1);
        }
      }
    }
    return "ok";
  }

  public static void main(String[] arguments) throws Exception {
    try (Connection db = DriverManager.getConnection(arguments[0])) {
      for (Scanner commands = new Scanner(System.in); commands.hasNext(); ) {
        String command = commands.next();
        String answer;
        try {
          answer = obey(db, command);
        } catch (SQLException error) {
          answer = error.getSQLState();
        }
        if (command.equals("commit") || command.equals("rollback")) db.setAutoCommit(true);
        System.out.println(answer);
      }
    }
  }
}
