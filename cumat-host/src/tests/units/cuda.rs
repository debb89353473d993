use super::*;

#[test]
fn an_unfit_machine_is_told_the_cause_and_the_remedy() {
    let oldest = Properties {
        name: "T4".into(),
        driver_version: 11_080,
        capability: (7, 5),
        has_memory_pools: true,
        memory_bytes: 1 << 34,
        multiprocessors: 40,
    };
    assert_eq!(oldest.check(), Ok(()));
    for (unfit, words) in [
        (Properties { driver_version: 11_040, ..oldest.clone() }, ["CUDA 11.4", "driver 520"]),
        (Properties { capability: (7, 0), ..oldest.clone() }, ["sm_70", "Turing"]),
        (Properties { has_memory_pools: false, ..oldest.clone() }, ["T4", "unified memory"]),
    ] {
        let message = unfit.check().unwrap_err();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}
