package kstreams.peer;

import java.util.Map;
import kstreams.wire.Harness;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBufferManager;

/** Holds all stores to half of the budget, as Kafka Streams' guide to memory describes. */
public final class BoundedRocksDb implements RocksDBConfigSetter {
  static {
    RocksDB.loadLibrary();
  }

  private static final long BYTES = Long.parseLong(Harness.setting("STATE_BUDGET_BYTES")) / 2;
  private static final Cache CACHE = new LRUCache(BYTES, 0, false, 0.3);
  private static final WriteBufferManager BUFFERS = new WriteBufferManager(BYTES / 2, CACHE);

  @Override
  public void setConfig(String store, Options options, Map<String, Object> config) {
    BlockBasedTableConfig tables = (BlockBasedTableConfig) options.tableFormatConfig();
    tables.setBlockCache(CACHE);
    tables.setCacheIndexAndFilterBlocks(true);
    tables.setCacheIndexAndFilterBlocksWithHighPriority(true);
    tables.setPinTopLevelIndexAndFilter(true);
    options.setTableFormatConfig(tables);
    options.setWriteBufferManager(BUFFERS);
    // With the default, 1 MiB, the empty buffers of six stores would fill most of their share.
    options.setArenaBlockSize(64 << 10);
  }

  @Override
  public void close(String store, Options options) {}
}
