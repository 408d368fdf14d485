//! `--config`.

use padplan::Runner;
use padplan::settings::read::config;

use crate::{assert_refused, show};

#[test]
fn yaml_and_json_agree() {
    for text in [
        "runner: Gaudi\nengine:\n  max_num_seqs: 8\n  prefix_caching: yes\n  num_blocks:\nenv:\n  VLLM_CONTIGUOUS_PA: true\n",
        "{\r\n\t\"runner\": \"gaudi\",\r\n\t\"engine\": {\"max-num-seqs\": \"8\", \"enable_prefix_caching\": true},\r\n\t\"env\": {\"VLLM_CONTIGUOUS_PA\": \"true\"}\r\n}",
    ] {
        let settings = config(text).unwrap();
        assert_eq!(show(&settings), "max_num_seqs=8 prefix_caching=true VLLM_CONTIGUOUS_PA=true");
        assert_eq!(settings.runner, Some(Runner::Gaudi));
    }
    assert_eq!(config("# nothing yet\n").unwrap(), Default::default());
}

#[test]
fn additional_config_feeds_the_keys_that_are_not_set() {
    let map = "additional_config: {compilation_sizes: [96], sharding: {sharding_strategy: {enable_dp_attention: true}}}";
    let engine = config(&format!("engine:\n  {map}")).unwrap().engine;
    assert_eq!(
        (engine.compilation_sizes, engine.enable_dp_attention),
        (Some(vec![96]), Some(true))
    );
    assert!(engine.additional_config.unwrap().starts_with(r#"{"compilation_sizes":[96],"#));
    let engine = config(&format!("engine:\n  compilation_sizes: [32]\n  {map}")).unwrap().engine;
    assert_eq!(engine.compilation_sizes, Some(vec![32]));
}

#[test]
fn faults_have_their_line() {
    for (second_and_third_lines, cause) in [
        ("engine:\n  max_num_sqes: 8", "did you mean max_num_seqs?"),
        ("engine:\n  colour: 8", "no runner has the key colour"),
        ("engine:\n  block_size: -128", "engine.block_size: must be a whole number"),
        ("engine:\n  block_size: 1.5", "whole number"),
        ("engine:\n  block_size: 99999999999999999999", "whole number"),
        ("engine:\n  decode_bs: [1, x]", "whole number"),
        ("engine: {block_size: 1,\n  block_size: 2}", "set twice"),
        ("\nengin: {}", "did you mean engine?"),
        ("\nblock_size: 128", "belongs under engine"),
        ("\nVLLM_CONTIGUOUS_PA: true", "belongs under env"),
    ] {
        assert_refused(
            config(&format!("runner: gaudi\n{second_and_third_lines}\n")),
            &[cause, "line 3"],
        );
    }
    assert_refused(config(&"[".repeat(200_000)), &["nested"]);
    assert_refused(config("engine:\n\tblock_size: 1"), &["line 2", "tabs"]);
    assert_refused(config("A=1"), &["--env-file"]);
}
