package shop;

import jakarta.ejb.EJB;
import jakarta.servlet.ServletException;
import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.sql.SQLException;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;

/** GET /shop/orders?db_share=1&rows=20: `db_share` of the requests read `rows` orders from the database. */
@WebServlet(urlPatterns = "/orders", loadOnStartup = 1)
public class OrdersServlet extends HttpServlet {
    @EJB
    private Orders orders;

    @Override
    public void init() throws ServletException {
        try {
            orders.create();
        } catch (SQLException error) {
            throw new ServletException(error);
        }
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response)
            throws IOException, ServletException {
        try {
            double share = Double.parseDouble(Objects.requireNonNullElse(request.getParameter("db_share"), "1"));
            int rows = Integer.parseInt(Objects.requireNonNullElse(request.getParameter("rows"), "20"));
            if (rows < 1 || rows > Orders.ORDERS) {
                throw new NumberFormatException();
            }
            long cents = ThreadLocalRandom.current().nextDouble() < share ? orders.total(rows) : orders.cachedTotal();
            response.setContentType("text/plain");
            response.getWriter().println(cents);
        } catch (NumberFormatException error) {
            response.sendError(400, "db_share is a number, and rows a whole number from 1 to " + Orders.ORDERS);
        } catch (SQLException | InterruptedException error) {
            throw new ServletException(error);
        }
    }
}
