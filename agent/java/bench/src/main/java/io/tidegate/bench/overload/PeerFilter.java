package io.tidegate.bench.overload;

import com.alibaba.csp.sentinel.Entry;
import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.system.SystemRule;
import com.alibaba.csp.sentinel.slots.system.SystemRuleManager;
import com.netflix.concurrency.limits.Limit;
import com.netflix.concurrency.limits.Limiter;
import com.netflix.concurrency.limits.limit.Gradient2Limit;
import com.netflix.concurrency.limits.limit.VegasLimit;
import com.netflix.concurrency.limits.limit.WindowedLimit;
import com.netflix.concurrency.limits.limiter.AbstractPartitionedLimiter;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;

import java.io.IOException;
import java.util.Collections;
import java.util.Optional;

/** Guards every request with one of Tidegate's peers, which can be replaced under load. */
final class PeerFilter implements Filter {
    private static final int TOO_MANY_REQUESTS = 429;
    private static final Peer NONE = path -> Optional.of(() -> {});

    private volatile Peer peer = NONE;

    private interface Peer {
        /** What ends the call, or nothing if it is refused. */
        Optional<Runnable> enter(String path);
    }

    void use(String name) {
        switch (name) {
            case "none":
                peer = NONE;
                break;
            case "Sentinel":
                peer = sentinel();
                break;
            case "Gradient2":
                peer = netflix(Gradient2Limit.newDefault());
                break;
            case "Vegas":
                peer = netflix(WindowedLimit.newBuilder().build(VegasLimit.newDefault()));
                break;
            default:
                throw new IllegalArgumentException("No peer is called " + name);
        }
    }

    @Override
    public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        if (!(request instanceof HttpServletRequest && response instanceof HttpServletResponse)) {
            throw new ServletException("Only HTTP is served");
        }
        Optional<Runnable> end = peer.enter(((HttpServletRequest) request).getRequestURI());
        if (!end.isPresent()) {
            ((HttpServletResponse) response).setStatus(TOO_MANY_REQUESTS);
            return;
        }
        try {
            chain.doFilter(request, response);
        } finally {
            end.get().run();
        }
    }

    /**
     * The rule bounds the mean latency. This service would never reach a bound on load or CPU by
     * itself, and Sentinel reads both for the whole machine, which the other contenders share.
     */
    private static Peer sentinel() {
        SystemRule rule = new SystemRule();
        rule.setAvgRt(2 * Long.getLong("work.ms"));
        SystemRuleManager.loadRules(Collections.singletonList(rule));
        return path -> {
            try {
                Entry entry = SphU.entry(path, EntryType.IN);
                return Optional.of(entry::exit);
            } catch (BlockException refusal) {
                return Optional.empty();
            }
        };
    }

    /** Partitions are this library's priorities: each is sure of its share of the limit. */
    private static Peer netflix(Limit limit) {
        String critical = System.getProperty("critical.path");
        Limiter<String> limiter =
                new Partitions()
                        .limit(limit)
                        .partitionResolver(path -> path.equals(critical) ? "critical" : "other")
                        .partition("critical", 0.9)
                        .partition("other", 0.1)
                        .build();
        return path -> limiter.acquire(path).map(listener -> listener::onSuccess);
    }

    private static final class Partitions
            extends AbstractPartitionedLimiter.Builder<Partitions, String> {
        @Override
        protected Partitions self() {
            return this;
        }
    }
}
