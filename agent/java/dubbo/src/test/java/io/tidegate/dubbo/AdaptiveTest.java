package io.tidegate.dubbo;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import com.acme.Orders;

import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import java.util.concurrent.CompletableFuture;

class AdaptiveTest extends Rig {
    @OnEachSide
    void aCallHoldsItsPlaceUntilItIsAnsweredOrFails(String protocol, Side side) {
        limit("work", ONE_ADAPTIVE_PLACE);
        Orders orders = orders(protocol, side);
        CompletableFuture<String> held = CompletableFuture.supplyAsync(() -> orders.work("wait"));
        SHOP.awaitWaiting(1);
        assertThatThrownBy(() -> orders.work("ok")).hasStackTraceContaining("rule-0");
        SHOP.release();
        assertThat(held.join()).isEqualTo("done");
        assertThatThrownBy(() -> orders.work("fail")).isInstanceOf(RuntimeException.class);
        await().until(() -> isFree("work"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"PROVIDER", "CONSUMER"})
    void anOpenStreamHoldsNoPlace(Side side) {
        limit("*", ONE_ADAPTIVE_PLACE);
        Orders orders = orders("tri", side);
        orders.watch("tea", new Heard<>());
        await().until(() -> SHOP.streams.size() == 1 && isFree("watch"));
        orders.chat(new Heard<>()).onNext("hello");
        await().until(() -> SHOP.streams.size() == 2 && isFree("chat"));
        SHOP.streams.forEach(stream -> stream.onCompleted());
    }
}
