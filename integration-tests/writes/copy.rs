//! `COPY ... TO`.

use tonic::Code;

use super::{ORDERS, Site, assert_refused, begin, files_below};

#[tokio::test]
async fn each_format_holds_each_row_once_in_a_file_or_a_folder() {
    let site = Site::start(2, "").await;
    let files = ["a.arrow", "a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.tsv"];
    for name in files {
        assert_eq!(site.rows(&format!("copy ({ORDERS}) to {}", site.out(name))).await, ["30000"]);
        site.assert_has_orders(&site.out(name)).await;
    }
    assert_eq!(files_below(&site.path("out")), files);
    for format in ["parquet", "csv", "json", "arrow"] {
        let folder = site.out(&format!("deep/{format}/"));
        site.run(&format!("copy ({ORDERS} order by k) to {folder} stored as {format}")).await;
        site.assert_has_orders(&folder).await;
        let names = files_below(&site.path(&format!("out/deep/{format}")));
        assert!(names.len() > 2 && names[0] == "_SUCCESS", "{names:?}");
        assert!(names[1..].iter().all(|it| it.starts_with("part-") && it.ends_with(format)));
    }
}

#[tokio::test]
async fn options_order_and_an_empty_result_show_in_the_file() {
    let site = Site::start(2, "").await;
    let text = async |name: &str, query: &str, options: &str| {
        site.rows(&format!("copy ({query}) to {} {options}", site.out(name))).await;
        std::fs::read_to_string(site.path("out").join(name)).unwrap()
    };
    let query = "select 1 as a, null::text as b, 'x;y' as c";
    let options = "options (header false, delimiter ';', null_value 'NA')";
    assert_eq!(text("options.csv", query, options).await, "1;NA;\"x;y\"\n");
    assert_eq!(text("empty.csv", &format!("{query} where false"), "").await, "a,b,c\n");
    let sorted = text("sorted.csv", "select o_orderkey from orders order by 1 desc", "").await;
    assert!(sorted.lines().skip(1).map(|it| -it.parse::<i64>().unwrap()).is_sorted());
    assert_eq!(text("pipes.psv", query, "").await, "a|b|c\n1||x;y\n");
    assert_eq!(text("nan.json", "select 'NaN'::double as a", "").await, "{\"a\":\"NaN\"}\n");
    let (dated, packed) = (site.out("2024.01.31/"), site.out("packed.csv"));
    site.run(&format!(
        "copy nation to {dated}; copy nation to {packed} options (compression gzip)"
    ))
    .await;
    assert_eq!(site.rows(&format!("select count(*) from {dated}")).await, ["25"]);
    site.refuses(&format!("select * from {packed}"), Code::DataLoss, "compressed with gzip").await;
    for (options, words) in
        [("(colour 'red')", "unknown"), ("(compression 'rar')", "no compression")]
    {
        let sql = format!("copy nation to {} options {options}", site.out("x.parquet"));
        site.refuses(&sql, Code::InvalidArgument, words).await;
    }
}

#[tokio::test]
async fn partitions_become_folders_whatever_their_values() {
    let site = Site::start(2, "").await;
    site.run(&format!("copy ({ORDERS}) to {} partitioned by (status)", site.out("orders"))).await;
    site.assert_has_orders(&site.out("orders")).await;
    let odd = r#"select * from (values (1, 7, '../../up'), (2, 7, null), (3, 7, 'a b=c%'), (4, 7, ''))
        v(n, k, "my p")"#;
    let copy = format!(r#"copy ({odd}) to {} partitioned by (K, "my p")"#, site.out("odd"));
    site.run(&copy).await;
    std::fs::write(site.path("out/odd/k=7/.DS_Store"), "not data").unwrap();
    site.run(&format!("{copy} options (overwrite true)")).await;
    let back = format!(r#"select n, coalesce("my p", 'null') from {} order by n"#, site.out("odd"));
    assert_eq!(site.rows(&back).await, ["1|../../up", "2|null", "3|a b=c%", "4|"]);
}

#[tokio::test]
async fn nothing_is_overwritten_unasked() {
    let site = Site::start(2, "").await;
    std::fs::create_dir(site.path("out/empty")).unwrap();
    for name in ["a.parquet", "new/", "empty/"] {
        let (place, count) = (site.out(name), format!("select count(*) from {}", site.out(name)));
        // Both find the place free when they begin.
        let hold = site.gates.hold(|it| it.point == "report");
        let writes =
            ["nation", "nation"].map(|it| begin(&site.client, &format!("copy {it} to {place}")));
        hold.arrival(2).await;
        drop(hold);
        let mut won = 0;
        for write in writes {
            won += usize::from(write.await.unwrap().is_ok());
        }
        assert!(won == 1 || (won == 0 && name == "empty/"), "{won} writes to {name} went through");
        if won == 0 {
            site.run(&format!("copy nation to {place}")).await;
        }
        site.refuses(&format!("copy region to {place}"), Code::AlreadyExists, "overwrite true")
            .await;
        assert_eq!(site.rows(&count).await, ["25"]);
        site.run(&format!("copy region to {place} options (overwrite true)")).await;
        assert_eq!(site.rows(&count).await, ["5"]);
    }
    std::fs::write(site.path("out/new/notes.txt"), "mine").unwrap();
    let over_notes = format!("copy region to {} options (overwrite true)", site.out("new/"));
    site.refuses(&over_notes, Code::AlreadyExists, "notes.txt").await;
}

#[tokio::test]
async fn a_copy_stays_within_the_allowed_places_and_a_failed_one_leaves_nothing() {
    let site = Site::start(1, "").await;
    for place in ["../escaped.csv", "../warehouse/log/x.json"] {
        let outcome = site.query(&format!("copy nation to {}", site.out(place))).await;
        assert_refused(outcome, Code::PermissionDenied, "");
    }
    let failing = "select 1 / (o_orderkey - 119975) from orders";
    site.refuses(&format!("copy ({failing}) to {}", site.out("a/")), Code::InvalidArgument, "zero")
        .await;
    crate::support::eventually("no file", async || files_below(&site.path("out")).is_empty()).await;
    assert!(!site.path("escaped.csv").exists());
}

#[tokio::test]
async fn a_place_that_cannot_be_a_folder_is_refused_and_leaves_no_write_open() {
    let site = Site::start(1, "").await;
    std::fs::write(site.path("out/file"), "mine").unwrap();
    let copy = |place: &str| format!("copy nation to {} options (overwrite true)", site.out(place));
    site.refuses(&copy("file/"), Code::AlreadyExists, "is a file").await;
    for place in ["file/below/", "file/below/a.csv", &format!("{}/a.csv", "long".repeat(100))] {
        site.refuses(&copy(place), Code::InvalidArgument, "out/").await;
    }
    let log = site.path("warehouse/log");
    let has_ended_all = async || {
        let read = |name| std::fs::read_to_string(log.join(name)).unwrap_or_default();
        let entries: String = files_below(&log).into_iter().map(read).collect();
        entries.matches(r#""begin""#).count() == entries.matches(r#""end""#).count()
    };
    crate::support::eventually("each write to end", has_ended_all).await;
}
