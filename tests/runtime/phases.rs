use std::collections::BTreeMap;

use padplan::runtime::{
    Action, Composition, PhaseRules, PhasedProfiler, ProfilerSettings, Scheduled, StepPhase,
};
use serde_json::{Value, from_value, json};

use crate::support::golden;

const STEPS: &str = "PHASED_PROFILER_NUM_STEPS_TO_PROFILE_FOR";

fn composition(requests: &Value, version: &str) -> Composition {
    let requests: Vec<[u64; 3]> = from_value(requests.clone()).unwrap();
    let requests = requests.into_iter().map(|[computed, tokens, drafts]| Scheduled {
        computed,
        tokens,
        drafts,
    });
    Composition::by_rules(requests, version.parse().unwrap())
}

/// Each case of a kind under each version, with the runner's result.
fn cases(kind: &str) -> Vec<(Value, &'static str, Value)> {
    let of_kind = golden("phases").into_iter().filter(|case| case["kind"] == kind);
    of_kind
        .flat_map(|case| {
            ["0.11.1", "0.32.0"].map(|it| (case.clone(), it, case["want"][it].clone()))
        })
        .collect()
}

fn settings(name: &str, value: &str) -> padplan::Result<ProfilerSettings> {
    ProfilerSettings::from_env(&BTreeMap::from([(name.to_owned(), value.to_owned())]))
}

#[test]
fn compositions_equal_the_runners() {
    let cases = cases("batch");
    assert_eq!(cases.len(), 400);
    for (case, version, want) in cases {
        let found = composition(&case["requests"], version);
        if want["error"] == "ZeroDivisionError" {
            assert_eq!((found.tokens, found.phase), (0, None));
            continue;
        }
        for (key, value) in want.as_object().unwrap() {
            assert_eq!(&json!(found)[key], value, "{key} under {version} of {case}");
        }
    }
}

#[test]
fn captures_equal_the_runners() {
    let cases = cases("profiler");
    assert_eq!(cases.len(), 120);
    for (case, version, want) in cases {
        let settings = ProfilerSettings::from_env(&from_value(case["env"].clone()).unwrap());
        if case["env"][STEPS] == "0" {
            assert!(settings.unwrap_err().to_string().contains(STEPS));
            continue;
        }
        let mut profiler = PhasedProfiler::new(settings.unwrap()).unwrap();
        let steps = case["steps"].as_array().unwrap().iter().enumerate();
        let events = steps.filter_map(|(step, requests)| {
            let (event, capture) = match profiler.step(&composition(requests, version))? {
                Action::Start(capture) => ("start", capture),
                Action::Stop(capture) => ("stop", capture),
            };
            Some(json!({"step": step, "event": event, "phase": capture.to_string()}))
        });
        assert_eq!(events.collect::<Value>(), want, "{version} with {}", case["env"]);
    }
}

#[test]
fn the_newer_rules_are_the_default() {
    let verifying = Composition::of([Scheduled { computed: 9, tokens: 4, drafts: 3 }]);
    assert_eq!(
        (verifying.rules, verifying.phase),
        (PhaseRules::V0_32, Some(StepPhase::DecodeOnly))
    );
}

#[test]
fn empty_steps_do_not_count_and_an_open_capture_can_be_finished() {
    let mut profiler = PhasedProfiler::new(settings(STEPS, "1").unwrap()).unwrap();
    let started = profiler.step(&composition(&json!([[0, 8, 0]]), "0.32.0"));
    assert_eq!(profiler.step(&Composition::of([])), None);
    assert_eq!(started, Some(Action::Start(profiler.finish().unwrap())));
    assert_eq!(profiler.current(), None);
}

#[test]
fn settings_are_checked() {
    let threshold = "PHASED_PROFILER_DECODE_ONLY_KV_LEN_THRESHOLD";
    assert_eq!(settings(threshold, "-1").unwrap(), ProfilerSettings::default());
    for (name, value) in [(STEPS, "-1"), (STEPS, "1.5"), (threshold, "many")] {
        assert!(settings(name, value).unwrap_err().to_string().contains(name));
    }
    assert!(PhasedProfiler::new(ProfilerSettings { steps: 0, ..Default::default() }).is_err());
}
