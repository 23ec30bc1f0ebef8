//! A CSV file gives the clean file's result however it was saved, or a message that says why not.

use std::fmt::Write;

use super::Folder;

const CLEAN: &str = "id,name,amount,day,paid
1,Zoë Lee,1234.5,2024-01-15,true
2,\"Smith, Bob\",-20.25,2024-02-03,false
3,O'Hara,,2024-12-31,true
";
const RESULT: &str = "id Int64|name Utf8|amount Float64|day Date32|paid Boolean
1|Zoë Lee|1234.5|2024-01-15|true
2|Smith, Bob|-20.25|2024-02-03|false
3|O'Hara||2024-12-31|true";

fn separated(by: &str) -> String {
    CLEAN.replace(',', by).replace(&format!("Smith{by}"), "Smith,")
}

fn dated(days: [&str; 3]) -> String {
    let pairs = ["2024-01-15", "2024-02-03", "2024-12-31"].into_iter().zip(days);
    pairs.fold(CLEAN.into(), |text, (iso, day)| text.replace(iso, day))
}

#[tokio::test]
async fn every_way_to_save_it_gives_the_clean_result() {
    let texts = [
        CLEAN.into(),
        separated(";"),
        separated("\t"),
        separated("|"),
        separated(";").replace("1234.5", "1.234,5").replace("20.25", "20,25"),
        CLEAN.replace("1234.5", "\"1,234.5\""),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace("\n2", "\n\n  \n,,,,\n2") + ",,,,\n\n",
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("true\n", "true,\n").replace("false\n", "false,\n"),
        CLEAN.replace("true", "TRUE").replace(",,", ",NA,").replace("name,", "name ,"),
        format!("Sales report\n\n{CLEAN}"),
        format!("Sales report,,,,\nExported:,2025-01-01,,,\n,,,,\n{CLEAN}"),
        format!("# Exported: today\n# By: me\n{CLEAN}"),
        format!("sep=;\r\n{}", separated(";")),
        dated(["15/01/2024", "03/02/2024", "31/12/2024"]),
        dated(["1/15/2024", "2/3/2024", "12/31/2024"]),
        dated(["15.01.2024", "03.02.2024", "31.12.2024"]),
        dated(["2024/01/15", "2024/02/03", "2024/12/31"]),
        dated(["15 Jan 2024", "3-Feb-2024", "\"December 31, 2024\""]),
    ];
    let utf_16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin_1 = CLEAN.chars().map(|it| it as u8).collect();
    let (folder, mut wrong) = (Folder::start().await, String::new());
    let files = texts.into_iter().map(String::into_bytes).chain([utf_16, latin_1]);
    for (number, file) in files.enumerate() {
        folder.write(&format!("data/t{number}.csv"), &file);
        let answer = folder.answer(&format!("select * from t{number} order by 1")).await;
        if answer != RESULT {
            writeln!(wrong, "{}\ngave\n{answer}\n", String::from_utf8_lossy(&file)).unwrap();
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[tokio::test]
async fn unusual_tables_keep_their_rows_and_a_bad_one_is_explained() {
    let cases = [
        ("name,city\nAnn,Oslo\nBob,Rome\n", "name Utf8|city Utf8\nAnn|Oslo\nBob|Rome"),
        ("full name\nAnn Lee\nBob Ray\n", "full name Utf8\nAnn Lee\nBob Ray"),
        ("a,b\n1,'Tis\n2,O'Hara\n3,'90s\n4,x'\n", "1|'Tis\n2|O'Hara\n3|'90s\n4|x'"),
        (
            "Title\nat\tn\n1 A St, B, C\t1\n2 D St, E, F\t2\n3 G St, H, I\t3\n",
            "at Utf8|n Int64\n1 A",
        ),
        ("1,Ann\n2,Bob\n", "column_1 Int64|column_2 Utf8\n1|Ann\n2|Bob"),
        ("#,name\n1,Ann\n2,Bob\n", "# Int64|name Utf8\n1|Ann\n2|Bob"),
        (",a,a\n0,x,y\n", "column_1 Int64|a Utf8|a_3 Utf8\n0|x|y"),
        ("zip,big\n01234,99999999999999999999\n", "zip Utf8|big Utf8\n01234|99999999999999999999"),
        ("a,b\n1,\"two\n\nlines \"\"x\"\"\"\n", "1|two\n\nlines \"x\""),
        ("a,b\n1,2024-01-02T03:04:05+01:00\n", "1|2024-01-02T02:04:05"),
        ("a,b\n1,01/02/2024\n", "line 2, column b: \"01/02/2024\" is ambiguous"),
        ("a;b\n1;1,234\n2;5,678\n", "OPTIONS ('decimal_comma' 'true')"),
        ("a,b\r\n1,2\r\n3,4,5\r\n6,7\r\n", "line 3 has 3 cells, and the table has 2 columns"),
        ("a,b\nc,d\ne,f,g\nh,i,j\nk,l\nm,n\no,p\n", "line 3 has 3 cells"),
        ("a,b\n1,2\n3,4\n5\n", "line 4 has 1 cells"),
        ("a,b\n1,x\n2,\"open\n3,y\n", "a quote from line 3 on does not close"),
        ("amount\n1,5\n2,25\n3,75\n", "is a title, or the header of its only column"),
        ("name\nSmith, Bob\nLee, Ann\nRay, Jo\n", "is a title, or the header of its only column"),
        ("People\nname,city\nAnn,Oslo\nBob,Rome\n", "name Utf8|city Utf8\nAnn|Oslo"),
        (",capital\nfr,Paris\nit,Rome\n", "column_1 Utf8|capital Utf8\nfr|Paris\nit|Rome"),
        ("country,2020,2021\nfr,1,2\nit,3,4\n", "country Utf8|2020 Int64|2021 Int64\nfr|1|2"),
        ("Ann,1950,2020\nBob,1960,2021\n", "column_3 Int64\nAnn|1950|2020"),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "column_1 Int64|0 Float64|1 Float64\n0|1.5"),
        ("1,ann,x\n2,bob,y\n", "column_3 Utf8\n1|ann|x"),
        (
            r#"a,b
1,"say \"hi\", now"
"#,
            r#"1|say "hi", now"#,
        ),
        (
            r#"a,b
"C:\","a\""b"
"#,
            r#"C:\|a\"b"#,
        ),
        ("town;people\nA;1.234\nB;987\n", "\"1.234\" is ambiguous"),
        ("town;share\nA;1.234\nB;0.5\n", "A|1.234"),
        ("town;people;share\nA;1.234;0,5\n", "A|1234.0|0.5"),
        ("phone,change\n+4915112345678,+5\n", "+4915112345678|5"),
        ("change\n+12500000\n-300\n", "change Int64\n12500000"),
        ("note,path\nsay \\\"hi,\"C:\\new\"\n", r#"say \"hi|C:\new"#),
        (",Sales\nname,amount\nAnn,1\n", "name Utf8|amount Int64\nAnn|1"),
        (",Sales,\n,name,city\n,Ann,Oslo\n", "name Utf8|city Utf8\n|Ann|Oslo"),
        ("A,1950,2100\nB,1200,800\nC,2000,1990\n", "column_3 Int64\nA|1950|2100"),
        ("", "is empty"),
    ];
    let (folder, mut wrong) = (Folder::start().await, String::new());
    for (number, (file, part)) in cases.into_iter().enumerate() {
        folder.write(&format!("data/t{number}.csv"), file);
        let answer = folder.answer(&format!("select * from t{number}")).await;
        if !answer.contains(part) {
            writeln!(wrong, "{file}\ngave\n{answer}\n").unwrap();
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[tokio::test]
async fn one_file_settles_the_date_order_names_and_types_of_another() {
    let folder = Folder::start().await;
    folder.write("data/t/1.csv", "day,n,note\n01/02/2024,1,7\n");
    folder.write("data/t/2.csv", "N;Day;note\n2.5;13/02/2024;x\n");
    folder.write("data/t/3.csv", "day,n\n");
    let rows = "day Date32|n Float64|note Utf8\n2024-02-01|1.0|7\n2024-02-13|2.5|x";
    assert_eq!(folder.answer("select * from t order by day").await, rows);
}

#[tokio::test]
async fn no_value_goes_under_the_name_of_another_column() {
    let folder = Folder::start().await;
    folder.write("data/parts/1.csv", "1,ann\n2,bob\n");
    folder.write("data/parts/2.csv", ",cat\n4,dan\n");
    folder.assert_has("select * from parts", "only some seem to start with a header").await;
    folder.write("data/t.csv", "id,qty,discount\n2,3,50\n");
    let declare = "create external table d (id int, price int, qty int) stored as csv location '~/data/t.csv'";
    folder.answer(declare).await;
    folder.assert_has("select * from d", "\n2||3").await;
}

#[tokio::test]
async fn a_large_file_is_divided_between_its_rows_and_its_last_row_counts_for_the_type() {
    const ROWS: u64 = 30_000;
    let folder = Folder::start().await;
    for (name, end) in [("lf", "\n"), ("crlf", "\r\n"), ("cr", "\r")] {
        // Each value holds what looks like another row.
        let rows = (0..ROWS).map(|id| format!("{id},\"a{end}1,b,1{end}c\",1{end}"));
        let text = format!("id,note,n{end}{}{ROWS},last,0.5", rows.collect::<String>());
        folder.write(&format!("data/{name}.csv"), text);
        let sql = format!("select count(*), sum(n) from {name} where id = file_row_index()");
        folder.assert_has(&sql, "\n30001|30000.5").await;
    }
    folder.assert_has("explain select n from lf", "3 tasks").await;
}
