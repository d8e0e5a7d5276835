package io.tidegate.servlet.jakarta;

import io.tidegate.Guard;
import io.tidegate.Permit;
import io.tidegate.RefusedException;
import io.tidegate.Scope;

import jakarta.servlet.AsyncContext;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequestWrapper;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;

import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicBoolean;

/** One request, from its decision to its end, through every dispatch. */
final class Exchange implements AsyncListener {
    private final Head head;
    private final Cors cors;
    private final HttpServletResponse response;
    private final Callbacks callbacks = new Callbacks();
    private final Client client = new Client();
    private final Hint hint = new Hint();
    private final AtomicBoolean hasEnded = new AtomicBoolean();
    private final Body body;
    private final BodyCopy copy;

    /** Null unless the request was decided and admitted. */
    private volatile Permit permit;

    /** Whether anything waits to hear how the request ends. */
    private volatile boolean isWatched;

    /** A guarded method's refusal became the response, so the application has not said anything. */
    private volatile boolean isRefusedBelow;

    /** A guarded method was refused, so an error may be only the application's way to say so. */
    private volatile boolean hasRefusal;

    private Exchange(
            Head head, Cors cors, HttpServletRequest request, HttpServletResponse response) {
        this.head = head;
        this.cors = cors;
        this.response = response;
        body = new Body(request, callbacks);
        copy = new BodyCopy(head.call, request);
    }

    /** Null if a fault of ours keeps the request from being read. */
    static Exchange of(
            Guard guard, Cors cors, HttpServletRequest request, HttpServletResponse response) {
        try {
            return new Exchange(new Head(guard, request), cors, request, response);
        } catch (RuntimeException | LinkageError fault) {
            Log.fault("A request goes ahead unchecked, because it could not be read", fault);
            return null;
        }
    }

    /** Decides the request, and makes its first dispatch. */
    void serve(HttpServletRequest request, FilterChain chain) throws IOException, ServletException {
        try {
            permit = head.call.body(body).deferMonitors().enter();
            isWatched = copy.start() || permit.isOpen();
            if (permit.isOpen()) {
                client.follow(permit, !Body.isAbsent(request));
            }
        } catch (RefusedException refused) {
            Refusals.send(refused, response, cors, head.page);
            return;
        } catch (RuntimeException | LinkageError fault) {
            Log.fault("A request goes ahead unchecked, because it could not be decided", fault);
        }
        dispatch(wrapped(request), wrapped(response), chain);
        if ((isWatched || head.page != null) && !followsAsync(request)) {
            end(false);
        }
    }

    void dispatchAgain(HttpServletRequest request, HttpServletResponse output, FilterChain chain)
            throws IOException, ServletException {
        DispatcherType type = request.getDispatcherType();
        if (type == DispatcherType.ASYNC) {
            dispatch(request, output, chain);
        } else if (type == DispatcherType.ERROR) {
            // An error page is usually given the container's own request, whose body is gone.
            boolean isReplayed =
                    request instanceof ServletRequestWrapper
                            && ((ServletRequestWrapper) request).isWrapperFor(ReplayRequest.class);
            try (Scope scope = Scope.open()) {
                head.describe(scope);
                chain.doFilter(
                        isReplayed ? request : body.replayed(request, this::startAsync), output);
            }
        } else {
            chain.doFilter(request, output);
        }
    }

    private HttpServletRequest wrapped(HttpServletRequest request) {
        HttpServletRequest input = body.replayed(request, this::startAsync);
        return isWatched ? new WatchedRequest(input, this::startAsync, client, copy) : input;
    }

    private HttpServletResponse wrapped(HttpServletResponse output) {
        return isWatched ? new WatchedResponse(output, client, hint) : output;
    }

    /** Like {@code startAsync()}, it drops the wrappers of other filters and of forwards. */
    private AsyncContext startAsync(HttpServletRequest request) {
        return request.startAsync(
                wrapped(Wrappers.strip(request)), wrapped(Wrappers.strip(response)));
    }

    private void dispatch(HttpServletRequest request, HttpServletResponse output, FilterChain chain)
            throws IOException, ServletException {
        callbacks.hold();
        boolean hasReturned = false;
        try (Scope scope = Scope.open()) {
            head.describe(scope);
            try {
                chain.doFilter(request, output);
            } catch (IOException | ServletException | RuntimeException thrown) {
                RefusedException refused = RefusedException.causeOf(thrown);
                if (refused != null) {
                    hasRefusal = true;
                }
                if (refused == null || output.isCommitted()) {
                    throw thrown;
                }
                isRefusedBelow = true;
                Refusals.discardContent(output);
                Refusals.send(refused, output, cors, head.page);
                if (request.isAsyncStarted()) {
                    request.getAsyncContext().complete();
                }
            } finally {
                if (scope.hasRefusal()
                        || request.getAttribute(TidegateFilter.REFUSAL_ATTRIBUTE) != null) {
                    hasRefusal = true;
                }
            }
            hasReturned = true;
        } finally {
            // An exception ends an asynchronous request too, and not every Tomcat then says so.
            if (!hasReturned) {
                end(true);
            }
            callbacks.release();
        }
    }

    /** A request cannot complete before its dispatch returns, so the listener misses nothing. */
    private boolean followsAsync(HttpServletRequest request) {
        try {
            boolean isAsync = request.isAsyncStarted();
            if (isAsync) {
                request.getAsyncContext().addListener(this);
            }
            return isAsync;
        } catch (RuntimeException fault) {
            Log.fault("An asynchronous request could not be followed to its end", fault);
            return false;
        }
    }

    @Override
    public void onStartAsync(AsyncEvent event) {
        // Each new asynchronous cycle starts with no listeners.
        event.getAsyncContext().addListener(this);
    }

    @Override
    public void onTimeout(AsyncEvent event) {
        // The application or the container now sets a status, and completes the request.
    }

    @Override
    public void onError(AsyncEvent event) {
        if (event.getThrowable() instanceof IOException) {
            client.fail();
        }
        end(true);
    }

    @Override
    public void onComplete(AsyncEvent event) {
        end(false);
    }

    private void end(boolean hasThrown) {
        if (hasEnded.getAndSet(true)) {
            return;
        }
        Permit[] permits = {permit, copy.end()};
        try {
            for (Permit held : permits) {
                if (held != null && held.isOpen()) {
                    report(held, hasThrown);
                }
            }
            if (head.page != null && !isRefusedBelow) {
                cors.learn(head.page, response);
            }
        } catch (RuntimeException fault) {
            Log.fault("The end of a request could not be read", fault);
            Arrays.stream(permits).filter(Objects::nonNull).forEach(Permit::abandon);
        }
    }

    private void report(Permit held, boolean hasThrown) {
        held.excuse(client.time());
        boolean isClientsDoing = client.hasFailed() || (hasThrown && client.isMalformed());
        if (isClientsDoing && client.answer() == 0) {
            held.abandon();
        } else if (isClientsDoing) {
            held.finish(client.answer());
        } else if (hasRefusal && (hasThrown || response.getStatus() >= 500)) {
            held.abandon();
        } else if (hasRefusal && response.getStatus() == 429) {
            // A breaker may list 429. To abandon the call would spend under count_statuses.
            held.close();
        } else if (hasThrown && response.isCommitted()) {
            held.fail();
        } else if (hasThrown) {
            held.finish(HttpServletResponse.SC_INTERNAL_SERVER_ERROR);
        } else {
            int status = response.getStatus();
            Duration pause = hint.pause(status, response.getHeader("Retry-After"));
            if (pause == null || isRefusedBelow) {
                held.finish(status);
            } else {
                held.finishAndPause(status, pause);
            }
        }
    }
}
