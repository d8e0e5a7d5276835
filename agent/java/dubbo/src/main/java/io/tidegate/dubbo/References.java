package io.tidegate.dubbo;

import static io.tidegate.RefusedException.REFERENCE_HEADER;

import io.tidegate.RefusedException;

import org.apache.dubbo.common.stream.StreamObserver;
import org.apache.dubbo.remoting.http12.ErrorResponse;
import org.apache.dubbo.remoting.http12.HttpResponse;
import org.apache.dubbo.rpc.AppResponse;
import org.apache.dubbo.rpc.AsyncRpcResult;
import org.apache.dubbo.rpc.Invocation;
import org.apache.dubbo.rpc.Result;
import org.apache.dubbo.rpc.protocol.tri.TripleConstants;
import org.apache.dubbo.rpc.protocol.tri.h12.AttachmentHolder;

import java.util.Collections;
import java.util.concurrent.CompletableFuture;

/** Sends a refusal's reference to its caller: as an attachment, a trailer or a header. */
final class References {
    private static final int TOO_MANY_REQUESTS = 429;

    private References() {}

    static Result result(
            RefusedException refusal, Object value, Throwable thrown, Invocation call) {
        Result result = AsyncRpcResult.newDefaultAsyncResult(value, thrown, call);
        result.setAttachment(REFERENCE_HEADER, refusal.reference());
        Object handler = call.get(TripleConstants.HANDLER_TYPE_KEY);
        return thrown != null && TripleConstants.TRIPLE_HANDLER_TYPE_GRPC.equals(handler)
                ? new FailsLater(((AsyncRpcResult) result).getResponseFuture(), call)
                : result;
    }

    /** A stream ends before its method has a result. */
    static void attach(RefusedException refusal, StreamObserver<?> results) {
        if (results instanceof AttachmentHolder) {
            ((AttachmentHolder) results)
                    .setResponseAttachments(
                            Collections.singletonMap(REFERENCE_HEADER, refusal.reference()));
        }
    }

    /** For a call over plain HTTP, which may have no trailers. */
    static void addHeader(RefusedException refusal, Invocation call) {
        HttpResponse response = plainResponse(call);
        if (response != null) {
            response.setHeader(REFERENCE_HEADER, refusal.reference());
        }
    }

    /** Dubbo drops the headers of a response to an exception, so this writes the same response. */
    static void keepHeader(Throwable sent, Invocation call) {
        HttpResponse response = plainResponse(call);
        if (response != null) {
            ErrorResponse error = new ErrorResponse();
            error.setStatus(Integer.toString(TOO_MANY_REQUESTS));
            error.setMessage(sent.getMessage());
            response.setStatus(TOO_MANY_REQUESTS);
            response.setBody(error);
        }
    }

    private static HttpResponse plainResponse(Invocation call) {
        Object handler = call.get(TripleConstants.HANDLER_TYPE_KEY);
        return TripleConstants.TRIPLE_HANDLER_TYPE_GRPC.equals(handler)
                ? null
                : (HttpResponse) call.get(TripleConstants.HTTP_RESPONSE_KEY);
    }

    /**
     * Triple sends no attachments with a result that has failed already. So this one shows its
     * exception only to callbacks, as that of an asynchronous method does.
     */
    private static final class FailsLater extends AsyncRpcResult {
        private static final long serialVersionUID = 1L;

        FailsLater(CompletableFuture<AppResponse> response, Invocation call) {
            super(response, call);
        }

        @Override
        public boolean hasException() {
            return false;
        }
    }
}
