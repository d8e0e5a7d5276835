package com.acme.shop;

import static com.acme.shop.Shop.rate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.tidegate.RefusedException;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Configuration;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Component;
import org.springframework.stereotype.Service;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.context.annotation.RequestScope;

import java.util.Arrays;
import java.util.concurrent.CompletableFuture;

class WebTest {
    @RegisterExtension
    static final Shop SHOP =
            new Shop(
                    Beans.class,
                    "server.forward-headers-strategy=framework",
                    "management.endpoint.health.probes.add-additional-paths=true",
                    "management.endpoint.health.group.balancer.include=ping",
                    "management.endpoint.health.group.balancer.additional-path=server:/up");

    @Configuration
    static class Beans {
        @Service
        static class Prices {
            public String of(String item) {
                return "3";
            }
        }

        @Component
        @RequestScope
        static class Visit {
            public String note() {
                return "noted";
            }
        }

        @RestController
        static class Pages {
            @Autowired private Prices prices;
            @Autowired private Visit visit;

            @GetMapping("/price")
            public String price(@RequestParam(defaultValue = "tea") String item) {
                return prices.of(item);
            }

            @GetMapping("/later")
            public CompletableFuture<String> later() {
                return CompletableFuture.supplyAsync(() -> prices.of("tea"));
            }

            @GetMapping("/api/{version}/export")
            public String export() {
                return "exported";
            }

            @GetMapping("/visit")
            public String visit() {
                return visit.note();
            }
        }

        @RestController
        static class Polite {
            @GetMapping("/polite")
            public String page() {
                return "page";
            }

            @ExceptionHandler
            @ResponseStatus(HttpStatus.SERVICE_UNAVAILABLE)
            public String sorry(RefusedException refusal) {
                return "sorry, " + refusal.rule();
            }
        }
    }

    @Test
    void aWebRuleSpendsOnceForEachRequestAsynchronousOnesToo() {
        SHOP.limitPath("/**", rate(2));
        assertThat(SHOP.get("/price").body).isEqualTo("3");
        assertThat(SHOP.get("/later").body).isEqualTo("3");
        Shop.Reply refused = SHOP.get("/price");
        assertThat(refused.status).isEqualTo(429);
        assertThat(refused.header("X-Tidegate-Rule")).isEqualTo("rule-0");
    }

    @Test
    void aRefusedBeanUnderAControllerIsA429() {
        SHOP.limit(Beans.Prices.class, "of", rate(1));
        assertThat(SHOP.get("/price").status).isEqualTo(200);
        for (String path : Arrays.asList("/price", "/later")) {
            Shop.Reply refused = SHOP.get(path);
            assertThat(refused.status).as(path).isEqualTo(429);
            assertThat(Integer.parseInt(refused.header("Retry-After"))).isGreaterThan(3000);
        }
    }

    @Test
    void theApplicationsHandlerComesFirstAndIsNeverRefused() {
        SHOP.refuse(Beans.Polite.class, "*");
        Shop.Reply reply = SHOP.get("/polite");
        assertThat(reply.status).isEqualTo(503);
        assertThat(reply.body).isEqualTo("sorry, rule-0");
    }

    @Test
    void aBeanInheritsTheRequestsCaller() {
        SHOP.rule(
                "cart",
                "'type': 'method', 'targets': [{'interface': '"
                        + Beans.Prices.class.getName()
                        + "', 'method': 'of', 'conditions': [{'key': 'caller', 'op': 'eq', 'value': 'cart'}]}], 'limits': ["
                        + rate(0)
                        + "]");
        assertThat(SHOP.get("/price", "X-Caller", "cart").status).isEqualTo(429);
        assertThat(SHOP.get("/price", "X-Caller", "search").status).isEqualTo(200);
    }

    @Test
    void aRequestScopedBeanSpendsOnce() {
        SHOP.limit(Beans.Visit.class, "note", rate(1));
        assertThat(SHOP.get("/visit").body).isEqualTo("noted");
        assertThat(SHOP.get("/visit").status).isEqualTo(429);
    }

    @Test
    void aForgedAddressGetsNoBudgetOfItsOwn() {
        SHOP.limitPath(
                "/price",
                "{'kind': 'rate', 'threshold': 1, 'period_ms': 3600000, 'per': {'key': 'ip'}}");
        assertThat(SHOP.get("/price", "X-Forwarded-For", "127.0.0.2").status).isEqualTo(200);
        assertThat(SHOP.get("/price", "X-Forwarded-For", "127.0.0.3").status).isEqualTo(429);
    }

    @Test
    void noRuleRefusesAProbe() {
        SHOP.limitPath("/**", rate(0));
        for (String path :
                Arrays.asList(
                        "/actuator/health",
                        "/actuator/health/liveness",
                        "/actuator/health/readiness",
                        "/livez",
                        "/readyz",
                        "/up")) {
            assertThat(SHOP.get(path).status).as(path).isEqualTo(200);
        }
    }

    @Test
    void noOtherPathPassesAsAProbe() {
        SHOP.limitPath("/**", rate(0));
        for (String path :
                Arrays.asList(
                        "/actuator/health/../../price",
                        "/actuator/health/%2e%2e/%2e%2e/price",
                        "/price/../actuator/health",
                        "/actuator/healthy",
                        "/price?x=/livez",
                        "/")) {
            assertThat(SHOP.get(path).status).as(path).isEqualTo(429);
        }
        assertThat(SHOP.get("/price", "X-Forwarded-Prefix", "/actuator/health").status)
                .isEqualTo(429);
    }

    @Test
    void passwordsCannotBeGuessedAtAProbesPath() {
        SHOP.limitPath("/**", rate(0));
        assertThat(SHOP.get("/actuator/health", "Authorization", "Basic YTpi").status)
                .isEqualTo(429);
    }

    @Test
    void dotsInPlaceOfAVariableDodgeNoRule() {
        assertThat(SHOP.get("/api/%2e/export").body).isEqualTo("exported");
        SHOP.limitPath("/api/{version}/export", rate(0));
        assertThat(SHOP.get("/api/%2e/export").status).isEqualTo(429);
    }

    @Test
    void anAdaptiveLimitsMetricsShowOnlyWhatItKnows() {
        SHOP.limitPath(
                "/price", "{'kind': 'adaptive', 'priorities': {'high': [{'path': '/price'}]}}");
        SHOP.get("/price");
        await().untilAsserted(
                        () ->
                                assertThat(SHOP.get("/actuator/prometheus").body)
                                        .containsPattern(
                                                "tidegate_adaptive_calls_total.*admitted.*high.* 1")
                                        .containsPattern("tidegate_adaptive_in_flight.* 0")
                                        .doesNotContain(
                                                "tidegate_adaptive_limit{", "would_refuse"));
    }

    @Test
    void metricsHaveTheSidecarsNamesAndFollowTheRules() {
        SHOP.rule(
                "prices",
                "'type': 'web', 'targets': [{'path': '/price'}], 'limits': [" + rate(1) + "]");
        for (int i = 0; i < 3; i++) SHOP.get("/price");
        await().untilAsserted(
                        () ->
                                assertThat(SHOP.get("/actuator/prometheus").body)
                                        .containsPattern(
                                                "tidegate_decisions_total\\{outcome=\"admitted\",rule=\"prices\",?} 1")
                                        .containsPattern(
                                                "tidegate_decisions_total\\{outcome=\"refused\",rule=\"prices\",?} 2")
                                        .containsPattern(
                                                "http_server_requests_seconds_count.*status=\"429\"")
                                        .contains(
                                                "tidegate_console_connected 1",
                                                "tidegate_rules 1",
                                                "tidegate_background_restarts_total 0"));
        SHOP.afterEach(null);
        await().untilAsserted(
                        () ->
                                assertThat(SHOP.get("/actuator/prometheus").body)
                                        .doesNotContain("rule=\"prices\""));
    }
}
