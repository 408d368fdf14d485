//! Stock results against the outputs of the runners' own functions.

use itertools::Itertools;
use padplan::ladder::{Rule, fallback_size, padded_requests, tokens_within_budget};
use padplan::{Error, Extent, Ladder, Plan, Runner, Settings};
use serde_json::{Value, from_value, json, to_value};
use sha2::{Digest, Sha256};

use crate::support::{Sandbox, golden};

fn raised(want: &Value) -> bool {
    want.get("error").is_some() || want == &json!([])
}

fn sorted(want: &Value) -> Value {
    want.as_array().unwrap().iter().map(|size| size.as_u64().unwrap()).sorted().dedup().collect()
}

fn settings(runner: &str, case: &Value) -> Settings {
    from_value(json!({"runner": runner, "engine": case["engine"], "env": case.get("env")})).unwrap()
}

/// The message of a refusal, which must name a setting or a line.
#[track_caller]
fn refusal(settings: &Settings, case: &Value) -> String {
    match Plan::stock(settings) {
        Err(error @ (Error::Setting { .. } | Error::Input { line: Some(_), .. })) => {
            error.to_string()
        }
        other => panic!("{case}: {:?}", other.map(|plan| plan.graphs())),
    }
}

fn buckets(plan: &Plan, phase: &str) -> Value {
    to_value(plan.phase(phase).unwrap().buckets().collect_vec()).unwrap()
}

#[track_caller]
fn assert_gaudi_lists(plan: &Plan, case: &Value) {
    for phase in ["prompt", "decode"] {
        let got = if case[phase].is_array() {
            buckets(plan, phase)
        } else {
            let set = plan.phase(phase).unwrap().set().unwrap();
            let text =
                set.iter().map(|b| format!("{},{},{}\n", b.batch, b.query, b.blocks)).join("");
            json!({"count": set.len(), "sha256": format!("{:x}", Sha256::digest(text))})
        };
        assert_eq!(got, case[phase], "{phase} of {} {}", case["engine"], case["env"]);
    }
}

#[test]
fn ladders() {
    let cases = golden("ladders");
    assert_eq!(cases.len(), 1500);
    for case in cases {
        let (name, args, want) = (case["fn"].as_str().unwrap(), &case["args"], &case["want"]);
        if args.as_array().unwrap().iter().any(|arg| arg.as_i64().is_some_and(|arg| arg < 0)) {
            refuses_a_negative_argument(name, args);
            continue;
        }
        let arg = |index: usize| args[index].as_u64().unwrap();
        let list = |index: usize| from_value::<Vec<u64>>(args[index].clone()).unwrap();
        let rule = |rule: Rule| rule.stock().ok().map(|ladder| json!(ladder));
        if name == "get_padded_token_len" && !list(0).is_sorted() {
            // The runner bisects such a list as it is. A ladder is sorted, and gives the smallest size that fits.
            let smallest = list(0).into_iter().filter(|&rung| rung >= arg(1)).min();
            assert_eq!(Ladder::new(list(0)).unwrap().pad(arg(1)), smallest, "{case}");
            continue;
        }
        let got = match name {
            "get_token_paddings" => rule(Rule::Tokens { min: arg(0), max: arg(1), gap: arg(2) }),
            "get_req_paddings" => rule(Rule::Requests { min: arg(0), max: arg(1) }),
            "linear" => rule(Rule::Linear { min: arg(0), step: arg(1), max: arg(2) }),
            "exponential" => {
                let contiguous_pa = case["contiguous_pa"] == true;
                rule(Rule::Exponential {
                    min: arg(0),
                    step: arg(1),
                    max: arg(2),
                    limit: arg(3),
                    contiguous_pa,
                })
            }
            "padding_aware" => rule(Rule::PaddingAware {
                min: arg(0),
                step: arg(1),
                max: arg(2),
                pad_max: arg(3),
                pad_percent: arg(4),
            }),
            "build_token_paddings" => {
                tokens_within_budget(arg(0), arg(1), arg(2), &list(3)).ok().map(|l| json!(l))
            }
            "get_padded_num_reqs_with_upper_limit" => Some(padded_requests(arg(0), arg(1)).into()),
            "get_padded_token_len" => {
                Ladder::new(list(0)).ok().and_then(|l| l.pad(arg(1))).map(Value::from)
            }
            "calc_fallback_value" => fallback_size(arg(0), arg(1)).ok().map(Value::from),
            other => panic!("{other}"),
        };
        let want =
            (!raised(want)).then(|| if want.is_array() { sorted(want) } else { want.clone() });
        assert_eq!(got, want, "{case}");
    }
}

/// The library's types hold no negative number, so these cases go through the command.
fn refuses_a_negative_argument(function: &str, args: &Value) {
    let (command, flags): (_, &[_]) = match function {
        "linear" => ("linear", &["--min", "--step", "--max"]),
        "padding_aware" => {
            ("padding-aware", &["--min", "--step", "--max", "--pad-max", "--pad-percent"])
        }
        _ => ("tokens", &["--min", "--max", "--gap"]),
    };
    let pairs = flags.iter().zip(args.as_array().unwrap()).collect_vec();
    let culprit = pairs.iter().find(|(_, value)| value.as_u64().is_none()).unwrap().0;
    let line = pairs.iter().map(|(flag, value)| format!("{flag} {value}")).join(" ");
    Sandbox::new().run(&format!("ladder {command} {line} --stock")).refused(&[culprit]);
}

#[test]
fn gaudi() {
    let cases = golden("gaudi");
    assert_eq!(cases.len(), 250);
    for case in cases {
        let settings = settings("gaudi", &case);
        if raised(&case["prompt"]) || raised(&case["decode"]) {
            let message = refusal(&settings, &case);
            assert!(message.contains("VLLM_") || message.contains("max_model_len"), "{message}");
            continue;
        }
        let plan =
            Plan::stock(&settings).unwrap_or_else(|error| panic!("{error}: {}", case["env"]));
        assert_gaudi_lists(&plan, &case);
        assert_eq!(
            json!(plan.profile_run()),
            json!([{"phase": "prompt", "shape": case["profile_run"]}])
        );
        for lookup in case["lookups"].as_array().unwrap() {
            let shape: Extent = from_value(lookup["shape"].clone()).unwrap();
            let got = json!(plan.answer(lookup["phase"].as_str().unwrap(), shape).unwrap());
            for key in ["bucket", "fallback", "served"] {
                assert_eq!(
                    got[key], lookup[key],
                    "{key} of {lookup} under {} {}",
                    case["engine"], case["env"]
                );
            }
        }
    }
}

#[test]
fn gaudi_bucket_files() {
    let cases = golden("gaudi_file");
    assert_eq!(cases.len(), 32);
    for case in cases {
        let text = case["text"].as_str().unwrap();
        let mut settings =
            Settings { bucket_file: Some(text.to_owned()), ..settings("gaudi", &case) };
        settings.set_env("VLLM_BUCKETING_FROM_FILE", "buckets.txt", "test");
        if text.contains("256.9") || text.contains("(0, 256, 0)") {
            // The runner accepts this nonsense.
            assert!(refusal(&settings, &case).starts_with("line 3"));
        } else if raised(&case["prompt"]) || raised(&case["decode"]) {
            refusal(&settings, &case);
        } else {
            assert_gaudi_lists(&Plan::stock(&settings).unwrap(), &case);
        }
    }
}

#[test]
fn tpu() {
    let cases = golden("tpu");
    assert_eq!(cases.len(), 200);
    for case in cases {
        let settings = settings("tpu", &case);
        let phases = ["tokens", "requests", "attention_requests", "logits"];
        if phases.iter().any(|&phase| raised(&case[phase])) {
            refusal(&settings, &case);
            continue;
        }
        let plan = Plan::stock(&settings).unwrap_or_else(|error| panic!("{error}: {case}"));
        for phase in phases {
            let got = plan.phase(phase).ok().map(|_| buckets(&plan, phase));
            assert_eq!(
                got,
                (!case[phase].is_null()).then(|| sorted(&case[phase])),
                "{phase} of {case}"
            );
        }
    }
}

#[test]
fn cuda() {
    let cases = golden("cuda");
    assert_eq!(cases.len(), 150);
    for case in cases {
        let settings = settings(case["runner"].as_str().unwrap(), &case);
        let lists: &[_] = match settings.runner {
            Some(Runner::Vllm) => &[("tokens", "sizes")],
            _ => &[("decode", "decode"), ("prefill", "prefill")],
        };
        if lists.iter().any(|&(_, key)| raised(&case[key])) {
            refusal(&settings, &case);
            continue;
        }
        let plan = Plan::stock(&settings).unwrap_or_else(|error| panic!("{error}: {case}"));
        for &(phase, key) in lists {
            assert_eq!(buckets(&plan, phase), sorted(&case[key]), "{case}");
        }
    }
}
