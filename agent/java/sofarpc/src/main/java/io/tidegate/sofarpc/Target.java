package io.tidegate.sofarpc;

import com.alipay.sofa.rpc.common.utils.ClassTypeUtils;
import com.alipay.sofa.rpc.config.AbstractInterfaceConfig;
import com.alipay.sofa.rpc.config.ConsumerConfig;
import com.alipay.sofa.rpc.config.ProviderConfig;
import com.google.common.util.concurrent.ListenableFuture;

import io.grpc.MethodDescriptor;
import io.tidegate.Guard;
import io.tidegate.MethodGuard;
import io.tidegate.RefusedException;

import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.Iterator;
import java.util.StringJoiner;

/** A method as rules name it, and what an action must fit to stand for its result. */
final class Target {
    private final String interfaceName;
    private final String signature;
    private final String entry;
    private final Class<?> returnClass;
    private final Results results;
    private final int observerPosition;
    private final boolean answersOnce;
    private final boolean isStream;

    private interface Results {
        Object of(RefusedException refusal) throws Throwable;
    }

    /** The request's own names are not used: a caller can spell them in several ways. */
    Target(AbstractInterfaceConfig<?, ?> config, Method method) {
        MethodDescriptor<?, ?> proto = ProtoNames.descriptor(method);
        String name = proto == null ? method.getName() : ProtoNames.name(proto);
        answersOnce = proto != null && proto.getType().serverSendsOneMessage();
        StringJoiner joined = new StringJoiner(",", name + "(", ")");
        Class<?>[] parameters = method.getParameterTypes();
        int observer = -1;
        for (int i = 0; i < parameters.length; i++) {
            observer = Observers.isObserver(parameters[i]) ? i : observer;
            // A stub has several Java methods for one in the .proto file.
            if (proto == null || observer != i) {
                joined.add(parameters[i].getTypeName());
            }
        }
        interfaceName = config.getInterfaceId();
        signature = joined.toString();
        entry = interfaceName + "." + name;
        observerPosition = observer;
        returnClass = method.getReturnType();
        isStream =
                proto == null
                        ? observer >= 0
                        : proto.getType() != MethodDescriptor.MethodType.UNARY;
        Class<?> service =
                config instanceof ProviderConfig
                        ? ((ProviderConfig<?>) config).getProxyClass()
                        : ((ConsumerConfig<?>) config).getProxyClass();
        if (observer >= 0 || returnsLater()) {
            Type message =
                    content(
                            observer >= 0
                                    ? method.getGenericParameterTypes()[observer]
                                    : method.getGenericReturnType());
            results =
                    it ->
                            it.resultFor(
                                    message, method.getExceptionTypes(), service.getClassLoader());
        } else {
            results = it -> it.resultFor(service, method);
        }
    }

    /** For a generic call. {@code types} may be null. */
    Target(String interfaceName, String name, String[] types, Class<?> resultClass) {
        StringJoiner joined = new StringJoiner(",", name + "(", ")");
        for (String type : types == null ? new String[0] : types) {
            joined.add(ClassTypeUtils.jvmNameToCanonicalName(type));
        }
        this.interfaceName = interfaceName;
        signature = joined.toString();
        entry = interfaceName + "." + name;
        observerPosition = -1;
        answersOnce = true;
        isStream = false;
        returnClass = Object.class;
        ClassLoader loader = Thread.currentThread().getContextClassLoader();
        results = it -> it.resultFor(resultClass, new Class<?>[0], loader);
    }

    MethodGuard guard() {
        return Guard.current().method(interfaceName, signature);
    }

    String entry() {
        return entry;
    }

    Class<?> returnClass() {
        return returnClass;
    }

    /** Whether results go to an observer among the arguments. */
    boolean hasObserver() {
        return observerPosition >= 0;
    }

    Object observer(Object[] args) {
        return args[observerPosition];
    }

    /** Whether its observer must get one result, and so is no stream. */
    boolean answersOnce() {
        return answersOnce;
    }

    /** Whether either side may send several messages. */
    boolean isStream() {
        return isStream;
    }

    /** Whether this is a stub's method that returns before the results have come. */
    boolean returnsLater() {
        return returnClass == ListenableFuture.class || returnClass == Iterator.class;
    }

    Answer answer(RefusedException refusal) {
        try {
            return new Answer(refusal, results.of(refusal), null);
        } catch (Throwable thrown) {
            return new Answer(refusal, null, thrown);
        }
    }

    private static Type content(Type container) {
        return container instanceof ParameterizedType
                ? ((ParameterizedType) container).getActualTypeArguments()[0]
                : Object.class;
    }
}
