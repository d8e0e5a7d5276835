package io.tidegate.bench.overload;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.tidegate.servlet.jakarta.TidegateFilter;

import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;

import org.apache.catalina.Context;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.startup.Tomcat;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * The Tomcat of the {@code overload} benchmark, which starts it and sets its system properties. It
 * takes the commands {@code on}, {@code off} and {@code halve} on its input, and ends when that
 * does.
 */
public final class Server {
    private static final String UPSTREAM = System.getProperty("upstream");
    private static final int WORKERS = Integer.getInteger("workers");

    /** Like a database's pool of connections, behind Tomcat's 200 threads. */
    private static final Pool POOL = new Pool();

    private Server() {}

    /** Serves on a free port, which it logs. */
    public static void main(String[] arguments) throws IOException, LifecycleException {
        String limiter = System.getProperty("limiter");
        PeerFilter peer = new PeerFilter();
        Tomcat tomcat = start(limiter.equals("Tidegate") ? new TidegateFilter() : peer);
        System.err.println("serving on http://127.0.0.1:" + tomcat.getConnector().getLocalPort());
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            for (String command = input.readLine(); command != null; command = input.readLine()) {
                if (command.equals("halve")) {
                    POOL.halve();
                } else {
                    peer.use(command.equals("on") ? limiter : "none");
                }
            }
        }
        tomcat.stop();
    }

    private static Tomcat start(Filter filter) throws LifecycleException {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        if (!UPSTREAM.isEmpty()) {
            // A proxy must not run out of threads before its limiter refuses a call.
            tomcat.getConnector().setProperty("maxThreads", "1000");
        }
        Context context = tomcat.addContext("", null);
        context.addServletContainerInitializer(
                (classes, app) -> {
                    app.addFilter("limiter", filter).addMappingForUrlPatterns(null, false, "/*");
                    app.addServlet("service", UPSTREAM.isEmpty() ? new Work() : new Forward())
                            .addMapping("/");
                },
                null);
        tomcat.start();
        return tomcat;
    }

    private static final class Pool extends Semaphore {
        private static final long serialVersionUID = 1;

        Pool() {
            super(WORKERS, true);
        }

        void halve() {
            reducePermits(WORKERS / 2);
        }
    }

    /** Holds a place in the pool for as long as the query says. */
    private static final class Work extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) {
            long micros = Long.parseLong(request.getParameter("micros"));
            POOL.acquireUninterruptibly();
            // Thread.sleep rounds to milliseconds, and one park can return early.
            long end = System.nanoTime() + TimeUnit.MICROSECONDS.toNanos(micros);
            while (end - System.nanoTime() > 0) {
                LockSupport.parkNanos(end - System.nanoTime());
            }
            POOL.release();
            response.setStatus(HttpServletResponse.SC_NO_CONTENT);
        }
    }

    /** Lets a Java peer guard a service that is not Java. */
    private static final class Forward extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response)
                throws IOException {
            URI target = URI.create(UPSTREAM + "/?" + request.getQueryString());
            HttpURLConnection call =
                    (HttpURLConnection) target.toURL().openConnection(Proxy.NO_PROXY);
            try {
                response.setStatus(call.getResponseCode());
            } finally {
                call.disconnect();
            }
        }
    }
}
