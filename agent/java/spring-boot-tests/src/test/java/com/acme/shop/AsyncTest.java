package com.acme.shop;

import static com.acme.shop.Shop.assertRefused;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import io.tidegate.Guard;
import io.tidegate.RefusedException;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.task.TaskRejectedException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.scheduling.annotation.EnableAsync;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.Function;

class AsyncTest {
    @RegisterExtension static final Shop SHOP = new Shop(Beans.class);

    private static final String ONE_PLACE = "{'kind': 'concurrency', 'threshold': 1}";

    @Configuration
    @EnableAsync
    static class Beans {
        @Bean
        ThreadPoolTaskExecutor taskExecutor() {
            return new ThreadPoolTaskExecutor();
        }

        @Bean
        Executor dropping() {
            return task -> {};
        }

        @Bean
        Executor full() {
            return task -> {
                throw new TaskRejectedException("full");
            };
        }

        @Service
        static class Mailer {
            @Async
            @Transactional
            public void send(CompletableFuture<String> gate) {
                gate.join();
            }

            @Async
            public Future<String> plain(CompletableFuture<String> gate) {
                return CompletableFuture.completedFuture(gate.join());
            }

            @Async
            public CompletableFuture<String> completable(CompletableFuture<String> gate) {
                return gate;
            }

            @Async("dropping")
            public void dropped() {}

            @Async("full")
            public void rejected() {}

            public CompletableFuture<String> own(CompletableFuture<String> gate) {
                return gate;
            }

            public String ping() {
                return "pong";
            }
        }
    }

    private final Beans.Mailer mailer = SHOP.bean(Beans.Mailer.class);
    private final CompletableFuture<String> gate = new CompletableFuture<>();

    @AfterEach
    void open() {
        gate.complete("done");
    }

    private void awaitAFreePlace() {
        await().ignoreException(RefusedException.class).until(() -> mailer.ping().equals("pong"));
    }

    @Test
    void aVoidCallIsRefusedOnTheCallersThreadAndHoldsItsPlaceUntilTheWorkEnds() {
        SHOP.limit(Beans.Mailer.class, "*", ONE_PLACE);
        mailer.send(gate);
        assertRefused(() -> mailer.send(gate));
        open();
        awaitAFreePlace();
    }

    @Test
    void anAdaptiveLimitCountsTheWorkAndNotItsHandingOver() {
        SHOP.limit(Beans.Mailer.class, "*", "{'kind': 'adaptive', 'max': 1, 'max_wait_ms': 0}");
        mailer.send(gate);
        assertRefused(mailer::ping);
        gate.completeExceptionally(new IllegalStateException("the relay is down"));
        awaitAFreePlace();
    }

    @Test
    void everyKindOfFutureHoldsItsPlaceUntilItEnds() throws Exception {
        SHOP.limit(Beans.Mailer.class, "*", ONE_PLACE);
        List<Function<CompletableFuture<String>, Future<String>>> calls =
                Arrays.asList(mailer::plain, mailer::completable, mailer::own);
        for (Function<CompletableFuture<String>, Future<String>> call : calls) {
            CompletableFuture<String> work = new CompletableFuture<>();
            Future<String> result = call.apply(work);
            assertRefused(mailer::ping);
            work.complete("done");
            assertThat(result.get()).isEqualTo("done");
            assertThat(mailer.ping()).isEqualTo("pong");
        }
    }

    @Test
    void aValueIsACompletedFuture() throws Exception {
        SHOP.refuse(Beans.Mailer.class, "*", "{'kind': 'value', 'value': 'later'}");
        assertThat(mailer.plain(gate).get()).isEqualTo("later");
        assertThat(mailer.completable(gate).get()).isEqualTo("later");
    }

    @Test
    void aCallThatIsCancelledInTheQueueGivesItsPlaceBack() {
        SHOP.bean(ThreadPoolTaskExecutor.class).execute(gate::join);
        SHOP.limit(Beans.Mailer.class, "*", ONE_PLACE);
        mailer.plain(gate).cancel(false);
        mailer.completable(gate).cancel(false);
        assertThat(mailer.ping()).isEqualTo("pong");
    }

    @Test
    void aCallThatTheExecutorRejectsOrDropsGivesItsPlaceBack() {
        SHOP.limit(Beans.Mailer.class, "*", ONE_PLACE);
        assertThatThrownBy(mailer::rejected).isInstanceOf(TaskRejectedException.class);
        mailer.dropped();
        await().ignoreException(RefusedException.class)
                .untilAsserted(
                        () -> {
                            ManagementFactory.getMemoryMXBean().gc();
                            mailer.dropped();
                        });
    }

    @Test
    void aFailureOnTheExecutorsThreadOpensTheBreaker() {
        SHOP.limit(
                Beans.Mailer.class,
                "*",
                "{'kind': 'breaker', 'error_count': 1, 'min_calls': 2, 'period_ms': 60000, 'open_ms': 60000}");
        gate.completeExceptionally(new IllegalStateException("no mail"));
        assertThatThrownBy(mailer.completable(gate)::get).hasRootCauseMessage("no mail");
        mailer.send(gate);
        await().until(() -> SHOP.bean(Guard.class).rules().get(0).isBreakerOpen().orElse(false));
        assertRefused(mailer::ping);
    }
}
