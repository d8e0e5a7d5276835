package io.tidegate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import static java.util.concurrent.TimeUnit.SECONDS;

import org.junit.jupiter.api.Test;

import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.LockSupport;

class AdaptiveTest extends GuardedTest {
    @Test
    void threadsLeaveTheLineByPriorityAndThenTheLighterUserFirst() throws Exception {
        app.add(
                rule(
                        ORDERS,
                        "place",
                        "{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 60000, 'fair_by': 'args.0',"
                                + " 'priorities': {'critical': [{'interface': 'com.acme.Orders',"
                                + " 'method': 'place', 'conditions': [{'key': 'args.1', 'op':"
                                + " 'eq', 'value': 'pay'}]}]}}"));
        MethodGuard place = guard.method(ORDERS, "place");
        Permit holder = place.enter("heavy", "list");
        Queue<String> served = new ConcurrentLinkedQueue<>();
        List<FutureTask<Void>> calls = new ArrayList<>();
        for (String call : new String[] {"heavy first", "heavy list", "light list", "heavy pay"}) {
            Runnable enter =
                    () -> {
                        Permit permit = place.enter((Object[]) call.split(" "));
                        served.add(call);
                        permit.close();
                    };
            FutureTask<Void> task = new FutureTask<>(enter, null);
            calls.add(task);
            Thread thread = new Thread(task);
            thread.start();
            await().atMost(PATIENCE).until(() -> LockSupport.getBlocker(thread) != null);
        }
        holder.fail();
        for (FutureTask<Void> call : calls) {
            call.get(60, SECONDS);
        }
        assertThat(served).containsExactly("heavy pay", "heavy first", "light list", "heavy list");
    }

    @Test
    void aPlaceIsGivenBackOnceHoweverThreadsRaceOverItsPermit() throws Exception {
        app.add(rule(ORDERS, "place", "{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 0}"));
        MethodGuard place = guard.method(ORDERS, "place");
        for (int round = 0; round < 200; round++) {
            Permit permit = place.enter();
            CompletableFuture<Void> other =
                    CompletableFuture.runAsync(
                            () -> {
                                for (int step = 0; step < 50; step++) {
                                    permit.awaitClient();
                                    permit.resume();
                                }
                                permit.beginAnswer();
                            });
            LockSupport.parkNanos(round * 1_000L);
            permit.close();
            other.get(60, SECONDS);
        }
        Permit holder = place.enter();
        assertThat(admitted(1, place::enter)).isZero();
        holder.beginAnswer();
        assertThat(admitted(1, place::enter)).isOne();
        holder.close();
    }
}
