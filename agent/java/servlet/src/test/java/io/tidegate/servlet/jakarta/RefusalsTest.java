package io.tidegate.servlet.jakarta;

import static io.tidegate.servlet.jakarta.Shop.CLOSED;
import static io.tidegate.servlet.jakarta.Shop.ONCE;
import static io.tidegate.servlet.jakarta.Shop.condition;

import static org.assertj.core.api.Assertions.assertThat;

import io.tidegate.RefusedException;
import io.tidegate.servlet.jakarta.Wire.Reply;

import jakarta.servlet.DispatcherType;
import jakarta.servlet.ServletException;

import org.junit.jupiter.api.Test;

import java.net.URI;

class RefusalsTest extends ShopTest {
    private static final String ORIGIN = "Origin: https://app.example";
    private static final String ALLOW_ORIGIN = "Access-Control-Allow-Origin";

    @Test
    void theDefaultRefusalNamesItsRuleAndItsWait() throws Exception {
        String rule = shop.limit("/default", ONCE);
        assertThat(status("/default")).isEqualTo(200);
        Reply reply = shop.get("/shop/default");
        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.body()).startsWith("Too many requests.");
        assertThat(reply.header("X-Tidegate-Rule")).isEqualTo(rule);
        assertThat(reply.header("X-Tidegate-Ref")).matches("[0-9A-Z]{16}");
        assertThat(reply.header("Cache-Control")).isEqualTo("no-store");
        assertThat(Integer.parseInt(reply.header("Retry-After"))).isBetween(3000, 4000);
    }

    @Test
    void aPageGetsItsRedirectJsonXmlOrNothing() throws Exception {
        shop.limit("/redirect", CLOSED, "'action': {'kind': 'redirect', 'url': '/busy?a=1'}");
        Reply redirect = shop.get("/shop/redirect");
        assertThat(redirect.status()).isEqualTo(302);
        assertThat(redirect.header("Location")).isEqualTo("/busy?a=1");

        // The web app has an error page for this status.
        String json = "'kind': 'json', 'status': 418, 'body': '[\\'忙\\']', 'headers': {'X-A': 'b'}";
        shop.limit("/json", CLOSED, "'action': {" + json + "}");
        Reply reply = shop.get("/shop/json");
        assertThat(reply.status()).isEqualTo(418);
        assertThat(reply.body()).isEqualTo("[\"忙\"]");
        assertThat(reply.header("Content-Type")).startsWith("application/json");
        assertThat(reply.header("X-A")).isEqualTo("b");

        shop.limit("/xml", CLOSED, "'action': {'kind': 'xml'}");
        assertThat(shop.get("/shop/xml").body()).startsWith("<").contains("MAX_VISIT_LIMIT");
        shop.limit("/empty", CLOSED, "'action': {'kind': 'empty', 'status': 200}");
        assertThat(shop.get("/shop/empty").body()).isEmpty();
    }

    @Test
    void aRefusalIsSentThoughAnEarlierFilterHasTakenTheWriter() throws Exception {
        shop.limit("/writer", CLOSED);
        shop.before(
                "/writer",
                (request, response, chain) -> {
                    response.getWriter().print("<!-- a banner -->");
                    chain.doFilter(request, response);
                });
        assertThat(shop.get("/shop/writer").body()).startsWith("Too many requests.");
    }

    @Test
    void methodsBelowInheritTheCallerTheEntryAndTheLoadTestMark() throws Exception {
        closeMethod("inherit", condition("caller", "cart"), "");
        closeMethod("inherit", condition("entry", "/orders/7"), "");
        closeMethod("inherit", "", ", 'traffic': 'stress'");
        Shop.Page page = (request, response) -> call("inherit");
        shop.on("/orders/7/", page);
        shop.on("/orders/8", page);
        assertThat(status("/orders/8")).isEqualTo(200);
        assertThat(status("/orders/8", "X-Caller: cart")).isEqualTo(429);
        assertThat(status("/orders/8", "X-Load: secret")).isEqualTo(429);
        assertThat(status("/orders/8", "X-Entry: /orders/7")).isEqualTo(429);
        assertThat(status("//orders/%37/?a=b")).isEqualTo(429);
        assertThat(status("/orders/8", "X-Load: guess")).isEqualTo(200);
    }

    @Test
    void anAsynchronousDispatchInheritsTooAndItsRefusalIsA429() throws Exception {
        closeMethod("later", condition("caller", "cart"), "");
        shop.on(
                "/later",
                (request, response) -> {
                    if (request.getDispatcherType() == DispatcherType.REQUEST) {
                        request.startAsync().dispatch();
                    } else {
                        call("later");
                    }
                });
        assertThat(status("/later")).isEqualTo(200);
        assertThat(status("/later", "X-Caller: cart")).isEqualTo(429);
    }

    @Test
    void aRefusalThatEscapesReplacesWhatThePageHadBegun() throws Exception {
        String rule = closeMethod("escape", "", "");
        shop.on(
                "/escape",
                (request, response) -> {
                    request.startAsync().setTimeout(0);
                    response.setHeader(ALLOW_ORIGIN, "*");
                    response.addHeader("Set-Cookie", "a=1");
                    response.addHeader("Set-Cookie", "b=2");
                    response.setHeader("Content-Disposition", "attachment");
                    response.getWriter().print("half a page");
                    try {
                        call("escape");
                    } catch (RefusedException refused) {
                        throw new ServletException(new IllegalStateException(refused));
                    }
                });
        Reply reply = shop.get("/shop/escape", ORIGIN);
        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.body()).startsWith("Too many requests.");
        assertThat(reply.headers())
                .containsEntry("X-Tidegate-Rule", rule)
                .containsEntry("Set-Cookie", "a=1, b=2")
                .containsEntry(ALLOW_ORIGIN, "*")
                .containsKeys("Retry-After", "X-Tidegate-Ref")
                .doesNotContainKey("Content-Disposition");
    }

    @Test
    void onlyAnOriginThatTheApplicationHasAllowedCanReadARefusal() throws Exception {
        allowOrigin("/cors");
        shop.limit("/cors", ONCE);
        assertThat(status("/cors", ORIGIN)).isEqualTo(200);
        Reply reply = shop.get("/shop/cors", ORIGIN);
        assertThat(reply.status()).isEqualTo(429);
        assertThat(reply.headers())
                .containsEntry(ALLOW_ORIGIN, "https://app.example")
                .containsEntry("Access-Control-Allow-Credentials", "true")
                .containsEntry("Vary", "Origin");
        assertThat(reply.header("Access-Control-Expose-Headers"))
                .contains("retry-after", "x-tidegate-ref");
        assertThat(shop.get("/shop/cors", "Origin: https://other.example").headers())
                .doesNotContainKey(ALLOW_ORIGIN);
    }

    @Test
    void aRefusedPreflightGetsTheLastPermissionForItsPath() throws Exception {
        allowOrigin("/preflight/a");
        shop.limit("/preflight/*", ONCE);
        assertThat(preflight("/preflight/a").status()).isEqualTo(200);
        Reply replayed = preflight("/preflight/a");
        assertThat(replayed.status()).isEqualTo(204);
        assertThat(replayed.headers())
                .containsEntry("Access-Control-Allow-Methods", "PUT")
                .containsEntry("Access-Control-Max-Age", "0");
        Reply unknown = preflight("/preflight/b");
        assertThat(unknown.status()).isEqualTo(429);
        assertThat(unknown.headers()).doesNotContainKey(ALLOW_ORIGIN);
    }

    @Test
    void aFloodOfOriginsDoesNotPushOutOneThatCameTwice() throws Exception {
        allowOrigin("/flood");
        shop.limit("/flooded", CLOSED);
        status("/flood", ORIGIN);
        status("/flood", ORIGIN);
        for (int i = 0; i < 1030; i++) {
            status("/flood", "Origin: https://" + i + ".example");
        }
        assertThat(shop.get("/shop/flooded", ORIGIN).headers()).containsKey(ALLOW_ORIGIN);
        assertThat(shop.get("/shop/flooded", "Origin: https://0.example").headers())
                .doesNotContainKey(ALLOW_ORIGIN);
    }

    private Reply preflight(String path) throws Exception {
        return shop.open("OPTIONS /shop" + path, ORIGIN, "Access-Control-Request-Method: PUT")
                .reply();
    }

    private void allowOrigin(String path) {
        shop.on(
                path,
                (request, response) -> {
                    String host = URI.create(request.getHeader("Origin")).getAuthority();
                    response.setHeader(ALLOW_ORIGIN, "https://" + host);
                    response.setHeader("Access-Control-Allow-Credentials", "true");
                    response.setHeader("Access-Control-Allow-Methods", "PUT");
                });
    }

    private String closeMethod(String method, String condition, String more) {
        String target = "{'interface': 'Orders', 'method': '%s', 'conditions': [%s]}";
        return shop.rule(
                "'type': 'method', 'limits': [%s], 'targets': [%s]%s"
                        .formatted(CLOSED, target.formatted(method, condition), more));
    }

    private void call(String method) {
        shop.guard.method("Orders", method).enter().close();
    }
}
