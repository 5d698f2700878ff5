import io.grpc.*;
import io.grpc.stub.ClientCalls;
import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.TimeUnit;

/** Writes and reads in turn on one pick_first channel, and never retries. It prints what programs.py's senders print. */
public class Sender {
  static final MethodDescriptor.Marshaller<byte[]> BYTES = new MethodDescriptor.Marshaller<>() {
    public InputStream stream(byte[] value) { return new ByteArrayInputStream(value); }

    public byte[] parse(InputStream stream) {
      try { return stream.readAllBytes(); } catch (IOException error) { throw new UncheckedIOException(error); }
    }
  };

  /** Resolves every name to these ports on loopback, in this order. */
  static NameResolverProvider fixed(String[] ports) {
    var addresses = Arrays.stream(ports)
        .map(port -> new EquivalentAddressGroup(new InetSocketAddress("127.0.0.1", Integer.parseInt(port)))).toList();
    return new NameResolverProvider() {
      protected boolean isAvailable() { return true; }

      protected int priority() { return 5; }

      public String getDefaultScheme() { return "fixed"; }

      public NameResolver newNameResolver(URI target, NameResolver.Args arguments) {
        return new NameResolver() {
          public String getServiceAuthority() { return "test"; }

          public void start(Listener2 listener) {
            listener.onResult(ResolutionResult.newBuilder().setAddressesOrError(StatusOr.fromValue(addresses)).build());
          }

          public void shutdown() {}
        };
      }
    };
  }

  static boolean call(Channel channel, String name, int number) {
    var method = MethodDescriptor.newBuilder(BYTES, BYTES).setType(MethodDescriptor.MethodType.UNARY)
        .setFullMethodName("Store/" + name).build();
    try {
      var options = CallOptions.DEFAULT.withDeadlineAfter(20, TimeUnit.SECONDS);
      ClientCalls.blockingUnaryCall(channel, method, options, Integer.toString(number).getBytes());
      return true;
    } catch (StatusRuntimeException error) {
      return false;
    }
  }

  public static void main(String[] ports) throws Exception {
    NameResolverRegistry.getDefaultRegistry().register(fixed(ports));
    var channel = ManagedChannelBuilder.forTarget("fixed:///store").usePlaintext()
        .defaultLoadBalancingPolicy("pick_first").build();
    for (int number = 0; number < 100_000 && System.in.available() == 0; number++) {
      System.out.println((call(channel, "Write", number) ? "acknowledged " : "failed ") + number);
      if (!call(channel, "Read", number)) System.out.println("unread " + number);
      Thread.sleep(5);
    }
    channel.shutdownNow();
  }
}
