use serde_json::{Map, Value};

use crate::support::Desk;

#[test]
fn the_doctor_agrees_with_every_real_machine() {
    let Some(machines) = seeker_testkit::data("data/machines") else { return };
    let expected: Map<String, Value> =
        serde_json::from_slice(&std::fs::read(machines.join("expected.json")).unwrap()).unwrap();
    assert!(!expected.is_empty());
    for (name, facts) in expected {
        let desk = Desk::new();
        desk.ok(&format!("tar -xzf '{}/{name}.tar.gz'", machines.display()));
        let (json, text) =
            (desk.run("seeker doctor --sysroot . --json"), desk.run("seeker doctor --sysroot ."));
        let report: Value = serde_json::from_str(&json.out).unwrap();
        for (key, want) in facts.as_object().unwrap().iter().filter(|(_, want)| !want.is_null()) {
            assert_eq!(&report[key], want, "{name}: {key}");
        }
        if let Some(policies) = facts["policies"].as_u64() {
            assert_eq!(report["can_govern"], policies > 0, "{name}");
            assert_eq!([json.code, text.code], [Some((policies == 0).into()); 2], "{name}");
            assert!(policies > 0 || text.out.contains("Cure:"), "{name}");
        }
        let shared_clocks = [
            ("epyc-7451-2s", 48),
            ("xeon-x7550-4s", 4),
            ("nvidia-gb10", 3),
            ("qualcomm-3-domains", 3),
        ];
        if let Some((_, domains)) = shared_clocks.iter().find(|(machine, _)| *machine == name) {
            assert_eq!(report["domains"], *domains, "{name}");
        }
    }
}

#[test]
fn a_folder_that_is_no_copied_tree_is_said_to_be_none() {
    Desk::new().says("seeker doctor --sysroot .", 1, "has no folder sys");
}
