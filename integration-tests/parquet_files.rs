//! The scan reads Parquet however it was written, and says which file is to blame when it cannot.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ebbtide_benches::answers::Order;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;
use tonic::Code;

use crate::support::tables::{groups_of, rows, write};
use crate::support::{Rig, Setup, bounded};

#[tokio::test]
async fn every_encoding_page_size_and_codec_gives_the_same_rows() {
    let pages = |rows| {
        WriterProperties::builder().set_data_page_row_count_limit(rows).set_write_batch_size(rows)
    };
    let ways = [
        ("plain", pages(333).set_dictionary_enabled(false)),
        (
            "outgrown",
            pages(100).set_dictionary_page_size_limit(600).set_compression(Compression::SNAPPY),
        ),
        (
            "version_2",
            pages(777)
                .set_writer_version(WriterVersion::PARQUET_2_0)
                .set_compression(Compression::LZ4_RAW),
        ),
        (
            "delta",
            pages(500).set_writer_version(WriterVersion::PARQUET_2_0).set_dictionary_enabled(false),
        ),
        (
            "split",
            pages(900)
                .set_dictionary_enabled(false)
                .set_column_encoding("f".into(), Encoding::BYTE_STREAM_SPLIT),
        ),
        ("unmeasured", pages(20_000).set_statistics_enabled(EnabledStatistics::None)),
        (
            "grouped",
            pages(64)
                .set_max_row_group_row_count(Some(9001))
                .set_compression(Compression::ZSTD(ZstdLevel::default())),
        ),
    ];
    let (folder, batches) = (TempDir::new().unwrap(), rows(30_000, 5));
    for (name, way) in &ways {
        write(&folder.path().join(format!("{name}.parquet")), &batches, way.clone().build());
    }
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    let filters = [
        "true",
        "small = 3",
        "k is null",
        "id between 17000 and 17100",
        "s like '%é and 2%' and price > 0",
        "coalesce(s, 'none') in ('none', '') and day < date '2019-07-01' and f > 1",
        "id % 4999 = 0 or (flag and wide > 49000)",
    ];
    for ((name, _), filter) in ways.iter().flat_map(|way| filters.map(|filter| (way, filter))) {
        let sql = format!("select * from {name} where {filter}");
        assert_eq!(rig.disagreement(&sql, Order::Any).await, None);
    }
}

#[tokio::test]
async fn nulls_and_repeats_are_read_in_runs_of_any_length() {
    let (mut dice, rows) = (StdRng::seed_from_u64(1), 40_000);
    let mut runs = |longest: usize, null_share: f64| -> ArrayRef {
        let run = || {
            let value = (!dice.random_bool(null_share)).then(|| dice.random_range(0..900));
            std::iter::repeat_n(value, dice.random_range(1..=longest))
        };
        Arc::new(Int64Array::from_iter(std::iter::repeat_with(run).flatten().take(rows)))
    };
    let batch = [RecordBatch::try_from_iter([
        ("rare", runs(1, 0.02)),
        ("most", runs(1, 0.97)),
        ("brief", runs(20, 0.3)),
        ("lasting", runs(3000, 0.5)),
    ])
    .unwrap()];
    let folder = TempDir::new().unwrap();
    for (name, is_coded) in [("coded", true), ("plain", false)] {
        let way = WriterProperties::builder().set_dictionary_enabled(is_coded);
        let way = way.set_data_page_row_count_limit(1001).set_write_batch_size(1001);
        write(&folder.path().join(format!("{name}.parquet")), &batch, way.build());
    }
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    for filter in ["true", "rare < 9", "rare > 90", "brief < 300", "lasting is null and most > 0"] {
        for table in ["coded", "plain"] {
            let sql = format!("select * from {table} where {filter}");
            assert_eq!(rig.disagreement(&sql, Order::Any).await, None);
        }
    }
}

#[tokio::test]
async fn a_column_that_a_file_lacks_is_null_there() {
    let (folder, batches) = (TempDir::new().unwrap(), rows(100, 1));
    write(&folder.path().join("t/1.parquet"), &[batches[0].project(&[0]).unwrap()], groups_of(30));
    write(
        &folder.path().join("t/2.parquet"),
        &[batches[0].project(&[2, 0]).unwrap()],
        groups_of(30),
    );
    std::fs::write(folder.path().join("t/_SUCCESS"), "done").unwrap();
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    assert_eq!(rig.value("select concat(count(id), ' ', count(small)) from t").await, "200 100");
    assert_eq!(rig.value("select count(*) from t where small is null").await, "100");
}

#[tokio::test]
async fn a_file_that_goes_or_changes_under_a_query_is_named() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.parquet");
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    for (replace, code, cause) in
        [(false, Code::NotFound, "is missing"), (true, Code::DataLoss, "changed while")]
    {
        write(&path, &rows(100, 1), groups_of(30));
        let hold = rig.gates.hold_stage(1);
        let running = rig.send("select sum(k) from t").await;
        hold.arrival(1).await;
        std::fs::remove_file(&path).unwrap();
        if replace {
            write(&path, &rows(200, 2), groups_of(30));
        }
        drop(hold);
        let error = bounded("an error", running.answer).await.unwrap().unwrap_err();
        assert!(
            error.code() == code && error.to_string().contains(&format!("t.parquet {cause}")),
            "{error}"
        );
    }
    assert_eq!(rig.value("select count(*) from t").await, "200");
    assert_eq!(rig.query("select * from nowhere").await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_damaged_file_is_named_and_never_retried() {
    let folder = TempDir::new().unwrap();
    write(&folder.path().join("whole.parquet"), &rows(2000, 1), groups_of(1000));
    let whole = std::fs::read(folder.path().join("whole.parquet")).unwrap();
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    let check = async |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(format!("{name}.parquet")), bytes).unwrap();
        let Err(error) = rig.query(&format!("select * from {name} where small < 12")).await else {
            return false;
        };
        assert_eq!(error.code(), Code::DataLoss, "{error}");
        assert!(
            error.to_string().contains(&format!("{name}.parquet is not a valid Parquet file")),
            "{error}"
        );
        true
    };
    assert!(check("blank", b"").await && check("text", b"id,name\n1,someone\n").await);
    assert!(check("truncated", &whole[..whole.len() / 2]).await);

    // Parquet has no checksum by default, so damage that only changes a value cannot be seen.
    let (mut random, mut refused) = (StdRng::seed_from_u64(7), 0);
    for round in 0..60 {
        let (mut damaged, at) = (whole.clone(), random.random_range(4..whole.len() - 9000));
        damaged[at..at + 1500].fill(random.random());
        refused += u32::from(check(&format!("damaged_{round}"), &damaged).await);
    }
    assert!(refused >= 10, "only {refused} were refused");
    assert_eq!(rig.value("select max(attempts) + sum(reruns) from system.queries").await, "1");
}

#[tokio::test]
async fn a_table_format_that_keeps_deleted_rows_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    write(&folder.path().join("t/part-0.parquet"), &rows(10, 1), groups_of(30));
    std::fs::create_dir(folder.path().join("t/_delta_log")).unwrap();
    std::fs::write(folder.path().join("t/_delta_log/0.json"), "{}").unwrap();
    let rig = Rig::start(Setup { data: folder.path(), executors: 0, ..Setup::default() }).await;
    assert!(
        rig.query("select * from t").await.unwrap_err().to_string().contains("t is a Delta table")
    );
}

#[tokio::test]
async fn pages_that_the_index_rules_out_are_not_read() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("t.parquet");
    let pages = WriterProperties::builder().set_data_page_row_count_limit(1000);
    let pages = pages.set_write_batch_size(1000).set_dictionary_enabled(false);
    write(&path, &rows(20_000, 1), pages.build());
    // The page now belies its bounds, so the answer shows whether it was read.
    let mut bytes = std::fs::read(&path).unwrap();
    let ids = [500_i64, 501].map(i64::to_le_bytes).concat();
    let at = bytes.windows(ids.len()).position(|it| it == ids).unwrap();
    bytes[at..at + 8].copy_from_slice(&15_000_i64.to_le_bytes());
    std::fs::write(&path, bytes).unwrap();
    let rig = Rig::start(Setup { data: folder.path(), executors: 1, ..Setup::default() }).await;
    assert_eq!(rig.value("select count(*) from t where id % 20000 = 15000").await, "2");
    assert_eq!(rig.value("select count(*) from t where id in (15000, 3000)").await, "2");
}
