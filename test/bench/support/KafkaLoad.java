// ADDRESS SETTINGS TOPICS MESSAGES SERVER_PID: prints a line for one producer and a line for one consumer. Each has the
// messages a second, and the microseconds of CPU for a message in the server and in this client.
import static java.util.stream.Collectors.toMap;

import java.io.FileReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public class KafkaLoad {
  static final Properties settings = new Properties();
  static final byte[] PAYLOAD = new byte[256];

  static ProcessHandle server;

  record Clocks(long wallNanos, long serverNanos, long clientNanos) {
    static long cpuNanos(ProcessHandle process) {
      return process.info().totalCpuDuration().orElseThrow().toNanos();
    }

    static Clocks now() {
      return new Clocks(System.nanoTime(), cpuNanos(server), cpuNanos(ProcessHandle.current()));
    }

    String figures(int messages) {
      var end = now();
      double scale = 1e3 * messages;
      return messages * 1e9 / (end.wallNanos - wallNanos) + " " + (end.serverNanos - serverNanos) / scale + " "
          + (end.clientNanos - clientNanos) / scale;
    }
  }

  static String produce(Producer<byte[], byte[]> producer, List<String> topics, int messages) throws Exception {
    var failure = new AtomicReference<Exception>();
    Callback callback = (stored, error) -> failure.compareAndSet(null, error);
    var start = Clocks.now();
    for (int index = 0; index < messages; index++) {
      producer.send(new ProducerRecord<>(topics.get(index % topics.size()), PAYLOAD), callback);
    }
    producer.flush();
    if (failure.get() != null) throw failure.get();
    return start.figures(messages);
  }

  /** The clock starts at the first records, once the consumer has joined its group. */
  static String consume(String group, List<String> topics, int messages) {
    settings.put("group.id", group);
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(topics);
      int count = 0;
      while (count == 0) count = consumer.poll(Duration.ofSeconds(1)).count();
      var start = Clocks.now();
      int timed = messages - count;
      while (count < messages) count += consumer.poll(Duration.ofSeconds(1)).count();
      consumer.commitSync();
      if (count != messages) throw new IllegalStateException("Read " + count + " of " + messages);
      return start.figures(timed);
    }
  }

  public static void main(String[] args) throws Exception {
    settings.load(new FileReader(args[1]));
    settings.put("bootstrap.servers", args[0]);
    // Room for one batch of the default size for each of 10,000 topics.
    settings.put("buffer.memory", 256 << 20);
    settings.put("max.poll.records", 10_000);
    settings.put("auto.offset.reset", "earliest");
    var topics = IntStream.range(0, Integer.parseInt(args[2])).mapToObj(number -> "load." + (100_000 + number)).toList();
    int messages = Integer.parseInt(args[3]);
    server = ProcessHandle.of(Long.parseLong(args[4])).orElseThrow();
    new Random(1).nextBytes(PAYLOAD);

    try (var admin = Admin.create(settings)) {
      for (int at = 0; at < topics.size(); at += 500) {
        var some = topics.subList(at, Math.min(at + 500, topics.size()));
        admin.createTopics(some.stream().map(name -> new NewTopic(name, 1, (short) 1)).toList()).all().get();
        // Kafka answers before it can serve the topics, and a producer whose first batch it refuses may never recover.
        admin.listOffsets(some.stream().collect(toMap(name -> new TopicPartition(name, 0), name -> OffsetSpec.latest()))).all().get();
      }
    }
    int warming = messages / 2;
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
      // A producer asks about each new topic and waits for the answer, so one thread would take minutes to learn them all.
      var learners = Executors.newFixedThreadPool(200);
      for (var asked : topics.stream().map(name -> learners.submit(() -> producer.partitionsFor(name))).toList()) asked.get();
      learners.shutdown();
      produce(producer, topics, warming);
      consume("warming", topics, warming);
      System.out.println(produce(producer, topics, messages));
    }
    System.out.println(consume("timed", topics, warming + messages));
  }
}
