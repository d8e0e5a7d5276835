package io.tidegate.servlet.jakarta;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import static java.util.concurrent.TimeUnit.SECONDS;

import jakarta.servlet.AsyncContext;

import org.junit.jupiter.api.Test;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

class AdaptiveTest extends ShopTest {
    private static final Duration PATIENCE = Duration.ofSeconds(60);
    private static final String ONE_PLACE = "{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 0}";

    private final BlockingQueue<AsyncContext> started = new LinkedBlockingQueue<>();

    @Test
    void requestsLeaveTheLineByAPriorityThatPathOrBodyGives() throws Exception {
        shop.limit(
                "/line/*",
                ("{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 60000, 'priorities': {"
                                + "'critical': [{'path': '/line/*', 'conditions': [%s]}],"
                                + "'low': [{'path': '/line/search'}]}}")
                        .formatted(Shop.condition("form.step", "pay")));
        BlockingQueue<Thread> threads = new LinkedBlockingQueue<>();
        BlockingQueue<String> served = new LinkedBlockingQueue<>();
        shop.on("/line/first", (request, response) -> started.add(request.startAsync()));
        Wire first = shop.open("GET /shop/line/first");
        AsyncContext holder = started.poll(60, SECONDS);
        List<Wire> line = new ArrayList<>();
        for (String step : List.of("search", "browse", "pay")) {
            shop.before(
                    "/line/" + step,
                    (request, response, chain) -> {
                        threads.add(Thread.currentThread());
                        chain.doFilter(request, response);
                    });
            shop.on("/line/" + step, (in, out) -> served.add(in.getParameter("step")));
            String body = "step=" + step;
            String type = "Content-Type: application/x-www-form-urlencoded";
            String length = "Content-Length: " + body.length();
            line.add(shop.open("POST /shop/line/" + step, type, length).send(body));
            Thread thread = threads.poll(60, SECONDS);
            await().atMost(PATIENCE).until(() -> isInLine(thread));
        }
        holder.complete();
        line.add(first);
        for (Wire wire : line) {
            assertThat(wire.reply().status()).isEqualTo(200);
        }
        assertThat(served).containsExactly("pay", "browse", "search");
    }

    @Test
    void aRequestHoldsItsPlaceUntilItsAnswerBeginsEvenWithoutItsClient() throws Exception {
        shop.limit("/events/*", ONE_PLACE);
        shop.on("/events/all", (request, response) -> started.add(request.startAsync()));
        Wire events = shop.open("GET /shop/events/all");
        AsyncContext stream = started.poll(60, SECONDS);
        Wire.Reply refusal = shop.get("/shop/events/other");
        assertThat(refusal.status()).isEqualTo(429);
        assertThat(refusal.header("Retry-After")).isEqualTo("1");
        stream.getResponse().flushBuffer();
        assertThat(status("/events/other")).isEqualTo(200);

        Semaphore gate = new Semaphore(0);
        shop.on("/events/work", (request, response) -> gate.acquire());
        Wire gone = shop.open("GET /shop/events/work");
        await().atMost(PATIENCE).until(gate::hasQueuedThreads);
        gone.hangUp();
        stream.complete();
        events.reply();
        assertThat(status("/events/other")).isEqualTo(429);
        gate.release();
        await().atMost(PATIENCE).until(() -> status("/events/other") == 200);
    }

    @Test
    void aClientThatDoesNotReadHoldsNoPlace() throws Exception {
        shop.limit("/large/*", ONE_PLACE);
        shop.on("/large/file", (in, out) -> out.getOutputStream().write(new byte[32 << 20]));
        try (Wire unread = shop.open("GET /shop/large/file")) {
            assertThat(unread.head().status()).isEqualTo(200);
            assertThat(status("/large/other")).isEqualTo(200);
        }
    }

    @Test
    void aStalledUploadHoldsNoPlaceUntilItGoesOn() throws Exception {
        shop.limit("/upload/*", ONE_PLACE);
        Semaphore begun = new Semaphore(0);
        Semaphore gate = new Semaphore(0);
        shop.on(
                "/upload/file",
                (request, response) -> {
                    begun.release();
                    request.getInputStream().readAllBytes();
                    gate.acquire();
                });
        Wire upload = shop.upload("/shop/upload/file", "text/plain").chunk("half");
        assertThat(begun.tryAcquire(60, SECONDS)).isTrue();
        await().atMost(PATIENCE).until(() -> status("/upload/other") == 200);
        upload.chunk("");
        await().atMost(PATIENCE).until(gate::hasQueuedThreads);
        assertThat(status("/upload/other")).isEqualTo(429);
        gate.release();
        assertThat(upload.reply().status()).isEqualTo(200);
        assertThat(status("/upload/other")).isEqualTo(200);
    }

    @Test
    void aLimitIsFoundInAnOverloadAndCriticalRequestsPass() throws Exception {
        int clients = 120;
        // The flood is still shed at once, and a stall of this computer cannot time a payment out.
        String name =
                shop.limit(
                        "/busy/*",
                        "{'kind': 'adaptive', 'max_wait_ms': 60000,"
                                + " 'priorities': {'critical': [{'path': '/busy/pay'}]}}");
        Semaphore database = new Semaphore(4, true);
        Shop.Page query =
                (request, response) -> {
                    database.acquire();
                    try {
                        Thread.sleep(30);
                    } finally {
                        database.release();
                    }
                };
        shop.on("/busy/search", query);
        shop.on("/busy/pay", query);
        AtomicInteger refused = new AtomicInteger();
        ExecutorService flood = Executors.newFixedThreadPool(clients);
        List<Future<?>> floods = new ArrayList<>();
        try {
            // These show it the usual latency.
            Callable<Integer> usual = () -> status("/busy/search");
            for (int i = 0; i < 50; i++) {
                flood.invokeAll(Collections.nCopies(4, usual));
            }
            for (int i = 0; i < clients; i++) {
                floods.add(
                        flood.submit(
                                () -> {
                                    while (!flood.isShutdown()) {
                                        if (status("/busy/search") == 429) {
                                            refused.incrementAndGet();
                                            Thread.sleep(200);
                                        }
                                    }
                                    return null;
                                }));
            }
            await().atMost(PATIENCE)
                    .until(() -> refused.get() > 50 && database.getQueueLength() <= clients / 2);
            await().atMost(PATIENCE).until(() -> hasLimit(name));
            for (int i = 0; i < 10; i++) {
                assertThat(status("/busy/pay")).isEqualTo(200);
            }
        } finally {
            flood.shutdown();
        }
        for (Future<?> client : floods) {
            client.get(60, SECONDS);
        }
    }

    private boolean hasLimit(String name) {
        return shop.guard.rules().stream()
                .anyMatch(rule -> rule.name().equals(name) && rule.adaptiveLimit().isPresent());
    }

    private static boolean isInLine(Thread thread) {
        Object blocker = LockSupport.getBlocker(thread);
        return blocker != null && blocker.getClass().getName().startsWith("io.tidegate.");
    }
}
