//! No input makes the readers of scripts, configs and logs panic or hang, and generated scripts read back.

#[path = "../../tests/support/mod.rs"]
mod support;

use itertools::Itertools;
use padplan::Runner;
use padplan::settings::read::{Sources, config, script, startup_log};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

#[rustfmt::skip]
const SHELL: &[&str] = &[
    "\n", "\n", "\n", ";", "&", "&&", "||", "|", "(", ")", "((", "))", "{", "}", "[[", "]]", "[", "]", "'", "\"", "`",
    "\\", "\\\n", "#", "<<E", "\nE\n", "<<<", ">f", "<", "<m>", "2>&1", "$", "$(", "${", "${A:-", "${A:=", "$A",
    "\"$A\"", "\"${A[@]}\"", "$1", "$@", "A=", "A+=", "A=(", "A[1]=", "A=1", "=", "!", "if", "then", "else", "fi",
    "for A in", "while", "do", "done", "case $A in", "*)", ";;", "esac", "f()", "f", "return", "break", "exit", "shift",
    "local", "export", "unset", "eval", "set --", "source", "cat", "read", "env", "-u", "bash", "-c", "ssh",
    "docker run", "docker exec", "docker compose up", "-e", "-eé=", "--env=", "--name", "vllm serve", "vllm serve",
    "sglang serve", "VLLM_CONTIGUOUS_PA=", "MAX_NUM_SEQS=1", "--max-num-seqs", "--max-num-seqs 4", "-cc", "-sc.method",
    "-dp", "--tp", "--attn-dp-size", "--additional-config.a+", "--cuda-graph-bs", "--no-enable-prefix-caching", "0", "8k",
    "2147483647", "'{\"a\": [1]}'", "é", "–", "\u{a0}", "\u{f0000}",
];

/// Shell words and operators in any order, with and without spaces between them.
fn soup() -> impl Strategy<Value = String> {
    vec((select(SHELL), prop::bool::weighted(0.8)), 0..24).prop_map(|words| {
        words.iter().flat_map(|&(word, spaced)| [word, if spaced { " " } else { "" }]).collect()
    })
}

/// `text` with some ranges replaced, and cut off somewhere or nowhere.
fn damaged(text: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<u8>> {
    let numbers = ["0", "-1", "18446744073709551615", "1e999", "None", ""].map(Vec::from);
    let patch = prop_oneof![
        select(SHELL).prop_map(Vec::from),
        select(numbers.to_vec()),
        vec(any::<u8>(), 0..3)
    ];
    (text, vec((any::<Index>(), 0..6_usize, patch), 1..8), any::<Option<Index>>()).prop_map(
        |(text, patches, cut)| {
            let mut bytes = text.into_bytes();
            for (start, length, patch) in patches {
                let start = start.index(bytes.len() + 1);
                bytes.splice(start..(start + length).min(bytes.len()), patch);
            }
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len() + 1)));
            bytes
        },
    )
}

fn logs() -> impl Strategy<Value = String> {
    let text =
        |name| std::fs::read_to_string(support::fixture(&format!("launch/{name}.log"))).unwrap();
    select(["gaudi", "tpu", "vllm", "sglang"].map(text).to_vec())
}

const FLAGS: [&str; 4] = ["max_num_seqs", "max_num_batched_tokens", "max_model_len", "block_size"];
const VARIABLES: [&str; 3] =
    ["VLLM_DECODE_BLOCK_BUCKET_MAX", "VLLM_PROMPT_BS_BUCKET_MAX", "VLLM_PROMPT_BS_BUCKET_STEP"];
/// Lines that change no setting.
const NOISE: &[&str] = &[
    "echo \"vllm serve $MODEL --max-num-seqs 1\"",
    "# it's VLLM_PROMPT_BS_BUCKET_MAX=0",
    "LOG=\"run_$(date +%s).log\"",
    "if [ -z \"${HF_TOKEN:-}\" ]; then export VLLM_PROMPT_BS_BUCKET_MAX=0; exit 1; fi",
    "(export VLLM_PROMPT_BS_BUCKET_STEP=0; V0=0)",
    "cat <<EOF\nvllm serve --block-size 0\nEOF",
    "for i in $(seq 3); do sleep $i; done",
    "vllm bench serve --max-model-len 0",
];
/// `ENV` stands for the assignments, `-ENV` for them as Docker's options, and `ARGS` for the flags.
const LAUNCHES: &[&str] = &[
    "ENV vllm serve $MODEL ARGS",
    "export OTHER=1 ENV\nnohup vllm serve m ARGS > \"$LOG\" 2>&1 &",
    "(env ENV python -m vllm.entrypoints.openai.api_server ARGS | tee log) &",
    "docker run --rm -ENV $IMAGE --model m ARGS",
    "docker run -d --name node -ENV image sleep 9\ndocker exec node bash -c \"vllm serve m ARGS\"",
    "start() { ENV vllm serve m \"$@\"; }\nif pip check; then start ARGS; fi",
    "more=(ARGS)\nENV exec vllm serve m \"${more[@]}\"",
];

/// A script, and the names and values that it sets.
fn launch() -> impl Strategy<Value = (String, Vec<(String, String)>)> {
    let setting = prop::option::weighted(0.7, (1..100_000_u32, 0..4_usize, any::<[bool; 2]>()));
    let parts = (
        vec(setting, 7),
        select(LAUNCHES),
        vec(select(NOISE), 0..4),
        select(&[" ", " \\\n  "][..]),
        any::<bool>(),
    );
    parts.prop_map(|(settings, launch, noise, gap, crlf)| {
        let (mut lines, mut expected) = (Vec::new(), Vec::new());
        let (mut args, mut env) = (vec!["--num-gpu-blocks-override 9".to_owned()], Vec::new());
        for (index, (name, setting)) in FLAGS.iter().chain(&VARIABLES).zip(settings).enumerate() {
            let Some((value, form, [hyphens, equals])) = setting else { continue };
            lines.push(format!("V{index}={value}"));
            let written = [
                format!("{value}"),
                format!("'{value}'"),
                format!("$V{index}"),
                format!("${{V{index}}}"),
            ];
            let flag = if hyphens { name.replace('_', "-") } else { (*name).to_owned() };
            if index < FLAGS.len() {
                args.push(format!("--{flag}{}{}", if equals { "=" } else { " " }, written[form]));
            } else {
                env.push(format!("{name}={}", written[form]));
            }
            expected.push(((*name).to_owned(), value.to_string()));
        }
        let options = env.iter().map(|assignment| format!("-e {assignment}")).join(gap);
        let command = launch
            .replace("-ENV", &options)
            .replace("ENV", &env.join(gap))
            .replace("ARGS", &args.join(gap));
        let text = lines.iter().map(String::as_str).chain(noise).chain([&*command, ""]).join("\n");
        (if crlf { text.replace('\n', "\r\n") } else { text }, expected)
    })
}

fn read_every_way(text: &str) {
    for runner in [None, Some(Runner::Tpu)] {
        let variables = runner.map(|_| ("A".to_owned(), "1 2".to_owned())).into_iter().collect();
        let scripts = vec![("run.sh".to_owned(), text.to_owned())];
        if let Ok(layered) = (Sources { scripts, variables, runner, ..Sources::default() }).layer()
        {
            let engine = layered.settings.engine.entries().into_iter().map(|(_, value)| value);
            let mut values = engine.chain(layered.settings.env.into_values());
            assert!(
                values.all(|value| value.chars().all(|c| c < '\u{f0000}')),
                "a doubt became a value"
            );
        }
    }
}

proptest! {
    #![proptest_config(support::seeded(2000))]

    #[test]
    fn generated_scripts_read_back((text, expected) in launch()) {
        let mut settings = script("run.sh", &text).unwrap();
        prop_assert_eq!(settings.engine.num_blocks.take(), Some(9));
        let keys = settings.engine.entries().into_iter().map(|(key, value)| (key.to_owned(), value));
        prop_assert_eq!(keys.chain(settings.env).collect_vec(), expected);
    }

    #[test]
    fn any_words_end_in_settings_or_an_error(text in soup()) {
        read_every_way(&text);
    }

    #[test]
    fn damaged_scripts_end_in_settings_or_an_error(bytes in damaged(launch().prop_map(|(text, _)| text))) {
        read_every_way(&String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn damaged_logs_give_sorted_buckets_or_an_error(bytes in damaged(logs())) {
        if let Ok(log) = startup_log("log", &bytes[..]) {
            prop_assert!(log.buckets.values().all(|buckets| buckets.is_sorted_by(|a, b| a < b)));
        }
    }

    #[test]
    fn damaged_configs_give_values_within_limits_or_an_error(bytes in damaged(Just(
        "runner: tpu\nengine:\n  max_num_seqs: 8\n  additional_config: {compilation_sizes: [32]}\nenv: {MIN_TOKEN_BUCKET: 16}\n".to_owned()
    ))) {
        if let Ok(settings) = config(&String::from_utf8_lossy(&bytes)) {
            prop_assert!(settings.engine.max_num_seqs <= Some(padplan::limits::MAX_SIZE));
        }
    }
}

#[test]
fn random_words_reach_servers_and_doubts() {
    let (mut runner, soup) = (TestRunner::new(support::seeded(1)), soup());
    let results = (0..5000)
        .map(|_| script("run.sh", &soup.new_tree(&mut runner).unwrap().current()))
        .collect_vec();
    assert!(results.iter().flatten().any(|settings| settings.engine.max_num_seqs.is_some()));
    assert!(results.iter().any(|result| {
        result.as_ref().is_err_and(|error| error.to_string().contains("pass it with"))
    }));
}
