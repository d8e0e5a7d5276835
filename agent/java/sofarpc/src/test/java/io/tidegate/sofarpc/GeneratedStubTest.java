package io.tidegate.sofarpc;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import com.alipay.sofa.rpc.server.triple.TripleHeadKeys;

import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.stub.MetadataUtils;
import io.grpc.stub.StreamObserver;

import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

import triple.GenericServiceGrpc;
import triple.Request;
import triple.Response;
import triple.SofaGenericServiceTriple.GenericServiceImplBase;
import triple.SofaGenericServiceTriple.IGenericService;

import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** Uses the stub that SOFARPC generates from its own {@code .proto} file. */
class GeneratedStubTest extends Rig {
    private static final String SERVICE = "GenericService";
    private static final Request REQUEST = Request.newBuilder().setSerializeType("tea").build();
    private static final Queue<StreamObserver<Response>> UNANSWERED = new ConcurrentLinkedQueue<>();

    /** Answers when the test says so. */
    public static final class Service extends GenericServiceImplBase {
        @Override
        public void generic(Request request, StreamObserver<Response> response) {
            UNANSWERED.add(response);
        }
    }

    @BeforeAll
    static void export() {
        for (Side side : Side.values()) {
            provider("tri", IGenericService.class, new Service(), side).export();
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"PROVIDER", "CONSUMER"})
    void aCallHasItsProtoNamesAndHoldsItsPlaceUntilItIsAnswered(Side side) throws Exception {
        limit(SERVICE, "generic", "", ONE_AT_A_TIME, List.of());
        IGenericService stub = consumer("tri", IGenericService.class, side).refer();
        Future<Response> first = stub.genericAsync(REQUEST);
        await().until(() -> UNANSWERED.size() == 1);
        assertThatThrownBy(() -> stub.generic(REQUEST)).hasStackTraceContaining("rule-0");
        assertThatThrownBy(stub.genericAsync(REQUEST)::get).hasMessageContaining("rule-0");

        StreamObserver<Response> response = UNANSWERED.remove();
        response.onNext(Response.getDefaultInstance());
        response.onCompleted();
        first.get();
        assertThat(isFree(SERVICE, "generic")).isTrue();
    }

    @ParameterizedTest
    @ValueSource(strings = {"PROVIDER", "CONSUMER"})
    void actionsGiveMessages(Side side) {
        String isTea = "{'key': 'args.0.serializeType', 'op': 'eq', 'value': 'tea'}";
        limit(
                SERVICE,
                "generic(triple.Request)",
                isTea,
                NONE,
                List.of("'action': {'kind': 'value', 'value': {'type': 'later'}}"));
        limit(SERVICE, "*", "", NONE, List.of("'action': {'kind': 'empty'}"));
        IGenericService stub = consumer("tri", IGenericService.class, side).refer();
        assertThat(stub.generic(REQUEST).getType()).isEqualTo("later");
        assertThat(stub.generic(Request.getDefaultInstance()))
                .isEqualTo(Response.getDefaultInstance());
        assertThat(stub.genericServerStream(REQUEST)).isExhausted();
    }

    @Test
    void aPlainGrpcClientGetsResourceExhausted() {
        limit(SERVICE, "generic", "", NONE, List.of());
        ManagedChannel channel =
                ManagedChannelBuilder.forAddress("127.0.0.1", SERVERS.get("tri").getPort())
                        .usePlaintext()
                        .build();
        try {
            Metadata headers = new Metadata();
            headers.put(Metadata.Key.of("trace-bin", Metadata.BINARY_BYTE_MARSHALLER), new byte[1]);
            headers.put(TripleHeadKeys.HEAD_KEY_SERVICE_VERSION, Side.PROVIDER.name());
            var stub =
                    GenericServiceGrpc.newBlockingStub(channel)
                            .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
                            .withDeadlineAfter(30, TimeUnit.SECONDS);
            Throwable refusal = catchThrowable(() -> stub.generic(REQUEST));
            Metadata.Key<String> reference =
                    Metadata.Key.of("x-tidegate-ref", Metadata.ASCII_STRING_MARSHALLER);
            assertThat(Status.trailersFromThrowable(refusal).get(reference))
                    .matches("[0-9A-Z]{16}");
            Status status = Status.fromThrowable(refusal);
            assertThat(status.getCode()).isEqualTo(Status.Code.RESOURCE_EXHAUSTED);
            assertThat(status.getDescription()).contains("rule-0");
        } finally {
            channel.shutdownNow();
        }
    }

    @Test
    void javaNamesLeadBackToProtoNames() {
        List<String> names = List.of("Place", "PlaceAsync", "list_all");
        assertThat(
                        Stream.of("place", "placeAsync", "listAll", "listAllAsync")
                                .map(it -> ProtoNames.among(names, it)))
                .containsExactly("Place", "PlaceAsync", "list_all", "list_all");
    }
}
