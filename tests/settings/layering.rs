//! Which source wins.

use padplan::Runner;
use padplan::settings::read::{Sources, config, startup_log};

use crate::{assert_refused, reads, show, sources};

const NAME: &str = "VLLM_PROMPT_BS_BUCKET_MAX";

#[test]
fn each_source_beats_those_before_it() {
    let log = startup_log("log", format!("INFO     {NAME}: 2\nUsable num_blocks: 2,\n").as_bytes())
        .unwrap();
    let mut all =
        sources(&format!("{NAME}=4 vllm serve --num-gpu-blocks-override 4"), &["--num-blocks=5"]);
    all.environment = [(NAME.into(), "1".into()), ("HF_TOKEN".into(), "secret".into())].into();
    all.log = Some(&log);
    all.config =
        Some(config(&format!("{{engine: {{num_blocks: 3}}, env: {{{NAME}: 3}}}}")).unwrap());
    all.variables.insert(NAME.into(), "5".into());
    for (value, source) in
        [(5, "-e"), (4, "run.sh:1"), (3, "config"), (2, "log:1"), (1, "environment")]
    {
        let settings = all.layer().unwrap().settings;
        let blocks = if value > 1 { format!("num_blocks={value} ") } else { String::new() };
        assert_eq!(
            (show(&settings), &*settings.sources[NAME]),
            (format!("{blocks}{NAME}={value}"), source)
        );
        match value {
            5 => (all.variables, all.flags) = Default::default(),
            4 => all.scripts.clear(),
            3 => all.config = None,
            _ => all.log = None,
        }
    }
}

#[test]
fn a_plan_hides_the_environment_and_keeps_its_bucket_file_until_another_is_named() {
    let base = config("{runner: gaudi, env: {VLLM_BUCKETING_FROM_FILE: a.txt}, bucket_file: old}")
        .unwrap();
    let over_base = |script: &str| {
        let environment = [(NAME.into(), "1".into())].into();
        let layered =
            Sources { base: Some(&base), environment, ..sources(script, &[]) }.layer().unwrap();
        assert!(!layered.settings.env.contains_key(NAME));
        (layered.settings.bucket_file, layered.bucket_file_to_read)
    };
    assert_eq!(over_base(""), (Some("old".into()), None));
    assert_eq!(over_base("VLLM_BUCKETING_FROM_FILE=a.txt"), (None, Some("a.txt".into())));
    assert_eq!(over_base("unset VLLM_BUCKETING_FROM_FILE"), (None, None));
    assert_eq!(over_base("VLLM_BUCKETING_FROM_FILE="), (None, None));
}

#[test]
fn a_later_file_sees_the_variables_of_an_earlier_one() {
    let mut both = sources("N=8", &[]);
    both.scripts.push(("serve.sh".into(), "sglang serve --max-running-requests $N".into()));
    let settings = both.layer().unwrap().settings;
    assert_eq!((show(&settings), settings.runner), ("max_num_seqs=8".into(), Some(Runner::Sglang)));
}

#[test]
fn strays_are_pointed_out() {
    let notes = reads("vllm serve m", &["VLLM_BUCKET_STRATEGY=lin"], "").notes;
    assert!(notes[0].ends_with("did you mean VLLM_BUCKETING_STRATEGY?"), "{notes:?}");
    assert_refused(sources("", &["--max-num-sqes=1"]).layer(), &["did you mean max_num_seqs?"]);
}
