package io.penstock.interop;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Sends the lines of a growing "file" to "topic". Only Connect's offsets hold its position. */
public final class LineSource extends SourceConnector {
  private Map<String, String> settings;

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public Class<Reader> taskClass() {
    return Reader.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int maxTasks) {
    return List.of(settings);
  }

  @Override
  public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
    return ExactlyOnceSupport.SUPPORTED;
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef();
  }

  @Override
  public String version() {
    return "0";
  }

  @Override
  public void stop() {}

  /** The connector's one task. */
  public static final class Reader extends SourceTask {
    private static final int LINES_PER_POLL = 500;

    private Path file;
    private String topic;
    private Map<String, String> partition;
    private int linesSent;

    @Override
    public void start(Map<String, String> settings) {
      file = Path.of(settings.get("file"));
      topic = settings.get("topic");
      partition = Map.of("file", file.toString());
      var offset = context.offsetStorageReader().offset(partition);
      linesSent = offset == null ? 0 : ((Number) offset.get("lines")).intValue();
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
      Thread.sleep(100);
      String[] lines;
      try {
        lines = Files.readString(file).split("\n", -1);
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
      var records = new ArrayList<SourceRecord>();
      // The last piece has no line end yet.
      while (linesSent < lines.length - 1 && records.size() < LINES_PER_POLL) {
        String line = lines[linesSent++];
        var offset = Map.of("lines", linesSent);
        records.add(new SourceRecord(partition, offset, topic, Schema.STRING_SCHEMA, line));
      }
      return records;
    }

    @Override
    public String version() {
      return "0";
    }

    @Override
    public void stop() {}
  }
}
