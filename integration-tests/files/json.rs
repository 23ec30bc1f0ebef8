//! What a JSON file has past the part from which its columns are taken.

use super::Folder;

#[tokio::test]
async fn a_late_key_is_not_lost_unasked() {
    let folder = Folder::start().await;
    let row = format!("{{\"id\":1,\"note\":\"{}\"}}\n", "x".repeat(1 << 16));
    folder.write("data/t.jsonl", row.repeat(2100) + "{\"id\":1,\"late\":7}\n");
    folder.assert_has("select sum(id) from t", "\n2101").await;
    folder.assert_has("create table copy as select * from t", "column 'late' missing").await;
    let declare = "create external table d (late int) stored as json location '~/data/t.jsonl'";
    folder.answer(declare).await;
    folder.assert_has("select sum(late) from d", "\n7").await;
}

#[tokio::test]
async fn ids_past_bigint_keep_their_digits() {
    let folder = Folder::start().await;
    folder.write("data/t.jsonl", "{\"id\":18446744073709551615}\n{\"id\":18446744073709551614}\n");
    folder.assert_has("select min(id) from t", "\n18446744073709551614").await;
}
