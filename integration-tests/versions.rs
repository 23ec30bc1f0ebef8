//! Executors on different machines must agree, or be kept apart.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, StringArray, StringViewArray,
};
use arrow::datatypes::Int8Type;
use ebbtide_engine::exchange::hash::hash_rows;
use ebbtide_proto::dialer::SchedulerDialer;
use ebbtide_proto::{FromExecutor, Register, VERSION, from_executor};

use crate::support::{Rig, Setup};

fn hashes(keys: impl arrow::array::Array + 'static) -> Vec<u64> {
    let rows = keys.len();
    hash_rows(&[Arc::new(keys) as ArrayRef], rows).unwrap()
}

/// The expected values come from a second implementation, in arbitrary-precision arithmetic.
#[test]
fn the_partitioning_hash_is_the_same_on_every_cpu() {
    let numbers = [0x3e45dd74bb7bc2a7, 0x9514e780c8f1bec9];
    assert_eq!(hashes(Int64Array::from(vec![Some(-7), None])), numbers);
    assert_eq!(hashes(Int32Array::from(vec![Some(-7), None])), numbers);

    let (texts, expected) =
        (vec!["tide", "a string that is not inline"], [0xd02c548cb47ae176, 0xa807d6af819cf109]);
    assert_eq!(hashes(StringViewArray::from(texts.clone())), expected);
    assert_eq!(hashes(StringArray::from(texts.clone())), expected);
    assert_eq!(hashes(DictionaryArray::<Int8Type>::from_iter(texts)), expected);

    assert_eq!(hashes(Float64Array::from(vec![0.0, -0.0])), [0x6fd70948974ea073; 2]);
}

#[tokio::test]
async fn an_executor_of_another_version_is_refused_with_both_versions() {
    let rig = Rig::start(Setup { executors: 0, ..Setup::default() }).await;
    let mut scheduler = SchedulerDialer::new(rig.cluster.scheduler.address(), &Default::default())
        .unwrap()
        .dial()
        .await;
    let register = Register { version: "0.0.1".into(), ..Register::default() };
    let hello = FromExecutor { body: Some(from_executor::Body::Register(register)) };
    let refusal = scheduler.work(futures::stream::iter([hello])).await.unwrap_err();
    assert!(
        refusal
            .message()
            .contains(&format!("is version 0.0.1 and the scheduler is version {VERSION}"))
    );
    assert_eq!(rig.value("select count(*) from system.executors").await, "0");
}
