// ADDRESS SETTINGS: one script of operations, which prints all that the broker answers and a program could depend on.
import java.io.FileReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.*;

public class Operations {
  static final TopicPartition ORDERS = new TopicPartition("orders", 0);
  static final ConfigResource SETTINGS = new ConfigResource(ConfigResource.Type.TOPIC, "orders");
  static final long TIME = 1_700_000_000_000L;
  static final Properties common = new Properties();
  static Admin admin;
  static Producer<byte[], byte[]> producer;

  static void step(String name, Callable<?> action) {
    Object result;
    try {
      result = action.call();
      if (result instanceof Future<?> future) result = future.get();
    } catch (Exception error) {
      result = (error instanceof ExecutionException ? error.getCause() : error).getClass().getSimpleName();
    }
    System.out.println(name + ": " + result);
  }

  static Properties with(String... pairs) {
    var properties = (Properties) common.clone();
    for (int at = 0; at < pairs.length; at += 2) properties.put(pairs[at], pairs[at + 1]);
    return properties;
  }

  static KafkaConsumer<byte[], byte[]> consumer(String group) {
    var settings = with("group.id", group, "enable.auto.commit", "false", "auto.offset.reset", "none");
    return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  static String hex(byte[] bytes) {
    return bytes == null ? "null" : "<" + HexFormat.of().formatHex(bytes) + ">";
  }

  static String send(long time, byte[] key, byte[] value, Header... headers) throws Exception {
    var stored = producer.send(new ProducerRecord<>("orders", null, TIME + time, key, value, List.of(headers))).get();
    return stored.offset() + " at " + stored.timestamp();
  }

  static List<String> readFrom(long offset) {
    try (var consumer = consumer("reader")) {
      consumer.assign(List.of(ORDERS));
      consumer.seek(ORDERS, offset);
      long end = consumer.endOffsets(List.of(ORDERS)).get(ORDERS);
      var found = new ArrayList<String>();
      while (consumer.position(ORDERS) != end) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var text = record.offset() + " " + record.timestampType() + " " + record.timestamp();
          text += " " + hex(record.key()) + " " + hex(record.value());
          for (var header : record.headers()) text += " " + header.key() + "=" + hex(header.value());
          found.add(text);
        }
      }
      return found;
    }
  }

  static String offset(OffsetSpec spec) throws Exception {
    var found = admin.listOffsets(Map.of(ORDERS, spec)).partitionResult(ORDERS).get();
    return found.offset() + " at " + found.timestamp();
  }

  static String committed() throws Exception {
    var commit = admin.listConsumerGroupOffsets("billing").partitionsToOffsetAndMetadata().get().get(ORDERS);
    return commit == null ? "none" : commit.offset() + " " + commit.metadata();
  }

  /** Kafka's controller answers before its broker has heard. */
  static void until(Callable<Boolean> condition) throws Exception {
    for (int tries = 0; tries < 600 && !condition.call(); tries++) Thread.sleep(100);
  }

  static Object create(String name, int partitions) throws Exception {
    var topic = new NewTopic(name, partitions, (short) 1).configs(Map.of("retention.ms", "-1"));
    admin.createTopics(List.of(topic)).all().get();
    until(() -> admin.listTopics().names().get().contains(name));
    return "created";
  }

  static void records() {
    byte[] binary = {0, -1, -2}, text = "text".getBytes(), empty = {};
    step("send text", () -> send(1000, text, text));
    step("send binary", () -> send(5000, binary, binary, new RecordHeader("b", binary)));
    step("send nulls", () -> send(2000, null, null, new RecordHeader("null", null)));
    step("send empties", () -> send(3000, empty, empty, new RecordHeader("", empty)));
    step("send repeated headers", () -> send(4000, text, null,
        new RecordHeader("z", text), new RecordHeader("a", text), new RecordHeader("z", empty)));
    step("send too much", () -> send(0, null, new byte[3 << 20]));
    step("read all", () -> readFrom(0));
    step("read from the middle", () -> readFrom(3));
    step("read past the end", () -> readFrom(99));
    step("earliest", () -> offset(OffsetSpec.earliest()));
    step("latest", () -> offset(OffsetSpec.latest()));
    step("greatest time", () -> offset(OffsetSpec.maxTimestamp()));
    for (long time : new long[] {0, 1000, 1500, 4500, 5001}) {
      step("by time " + time, () -> offset(OffsetSpec.forTimestamp(TIME + time)));
    }
  }

  static void trimming() {
    for (long before : new long[] {2, 1, 99}) {
      var request = Map.of(ORDERS, RecordsToDelete.beforeOffset(before));
      step("delete before " + before, () -> admin.deleteRecords(request).lowWatermarks().get(ORDERS).get().lowWatermark());
    }
    step("read deleted records", () -> readFrom(0));
    step("earliest after the trim", () -> offset(OffsetSpec.earliest()));
    step("by time after the trim", () -> offset(OffsetSpec.forTimestamp(TIME)));
  }

  static void groups() {
    step("no commit", Operations::committed);
    step("set an offset", () -> admin.alterConsumerGroupOffsets("billing", Map.of(ORDERS, new OffsetAndMetadata(3))).all());
    try (var consumer = consumer("billing")) {
      step("resume", () -> {
        consumer.subscribe(List.of("orders"));
        for (;;) for (var record : consumer.poll(Duration.ofSeconds(1))) return record.offset();
      });
      step("commit", () -> {
        consumer.commitSync(Map.of(ORDERS, new OffsetAndMetadata(4, "note")));
        return committed();
      });
      step("describe a group", () -> {
        var group = admin.describeConsumerGroups(List.of("billing")).all().get().get("billing");
        var member = group.members().iterator().next();
        return group.groupState() + " " + group.partitionAssignor() + " " + member.assignment().topicPartitions();
      });
      step("move a busy group", () -> admin.alterConsumerGroupOffsets("billing", Map.of(ORDERS, new OffsetAndMetadata(2))).all());
      step("delete a busy group", () -> admin.deleteConsumerGroups(List.of("billing")).all());
    }
    step("list groups", () -> admin.listGroups().all().get().stream().map(g -> g.groupId() + " " + g.groupState()).toList());
    step("delete an unknown group", () -> admin.deleteConsumerGroups(List.of("nobody")).all());
  }

  static void topics() {
    step("create again", () -> create("orders", 1));
    step("create a bad name", () -> create("a b", 1));
    step("describe", () -> admin.describeTopics(List.of("orders")).allTopicNames().get().get("orders").partitions().size());
    step("describe a missing topic", () -> admin.describeTopics(List.of("missing")).allTopicNames());
    step("delete a missing topic", () -> admin.deleteTopics(List.of("missing")).all());
    step("configure", () -> {
      var change = new AlterConfigOp(new ConfigEntry("retention.bytes", "1000000"), AlterConfigOp.OpType.SET);
      admin.incrementalAlterConfigs(Map.of(SETTINGS, List.of(change))).all().get();
      Callable<String> value = () -> admin.describeConfigs(List.of(SETTINGS)).all().get().get(SETTINGS).get("retention.bytes").value();
      until(() -> value.call().equals("1000000"));
      return value.call();
    });
    step("delete", () -> {
      admin.deleteTopics(List.of("orders")).all().get();
      until(() -> admin.listTopics().names().get().isEmpty() && committed().equals("none"));
      return admin.listTopics().names();
    });
    step("create after deleting", () -> create("orders", 1));
    step("latest in the new topic", () -> offset(OffsetSpec.latest()));
    step("commit in the new topic", Operations::committed);
    step("delete a group", () -> admin.deleteConsumerGroups(List.of("billing")).all());
  }

  static void differences() {
    step("create with three partitions", () -> create("wide", 3));
    step("send a reserved header", () -> send(0, null, null, new RecordHeader("topicmux-topic", null)));
    step("begin transactions", () -> {
      try (var own = new KafkaProducer<>(with("transactional.id", "t"), new StringSerializer(), new StringSerializer())) {
        own.initTransactions();
        return "begun";
      }
    });
  }

  public static void main(String[] args) throws Exception {
    common.load(new FileReader(args[1]));
    common.put("bootstrap.servers", args[0]);
    admin = Admin.create(common);
    producer = new KafkaProducer<>(with("max.request.size", "8000000"), new ByteArraySerializer(), new ByteArraySerializer());
    step("create", () -> create("orders", 1));
    records();
    trimming();
    groups();
    topics();
    producer.close();
    producer = new KafkaProducer<>(common, new ByteArraySerializer(), new ByteArraySerializer());
    differences();
    System.exit(0);
  }
}
