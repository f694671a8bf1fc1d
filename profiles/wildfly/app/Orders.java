package shop;

import jakarta.annotation.Resource;
import jakarta.ejb.Stateless;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.concurrent.ThreadLocalRandom;
import javax.sql.DataSource;

/** The database is in memory, so a sleep stands in for the time that a remote one would take to answer. */
@Stateless
public class Orders {
    static final int ORDERS = 10_000;
    private static final int DISTINCT_STATEMENTS = 24;
    private static final int DATABASE_MILLIS = 40;
    private static final int CACHE_MILLIS = 20;

    @Resource(lookup = "java:jboss/datasources/ExampleDS")
    private DataSource database;

    public void create() throws SQLException {
        try (Connection connection = database.getConnection(); Statement statement = connection.createStatement()) {
            statement.execute("CREATE TABLE IF NOT EXISTS orders (id INT PRIMARY KEY, customer INT, cents INT)"
                + " AS SELECT x, MOD(x * 31, 997), MOD(x * 7919, 20000) FROM SYSTEM_RANGE(1, " + ORDERS + ")");
        }
    }

    /** Holds a worker thread, this bean and a connection. */
    public long total(int rows) throws SQLException, InterruptedException {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        String query = "SELECT cents FROM orders WHERE id BETWEEN ? AND ? AND customer <> "
            + random.nextInt(DISTINCT_STATEMENTS);
        try (Connection connection = database.getConnection();
             PreparedStatement statement = connection.prepareStatement(query)) {
            int first = 1 + random.nextInt(ORDERS - rows + 1);
            statement.setInt(1, first);
            statement.setInt(2, first + rows - 1);
            long cents = 0;
            try (ResultSet found = statement.executeQuery()) {
                while (found.next()) {
                    cents += found.getInt(1);
                }
            }
            Thread.sleep(DATABASE_MILLIS);
            return cents;
        }
    }

    /** Holds a worker thread and this bean, but no connection. */
    public long cachedTotal() throws InterruptedException {
        Thread.sleep(CACHE_MILLIS);
        return 0;
    }
}
