//! The settings of Gaudi's profiler.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, Result};

/// A group of host calls that the profiler can trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApiGroup {
    /// Collective communication.
    Hccl,
    /// The driver's interface.
    Hlthunk,
    /// The graph compiler and runtime.
    Synapse,
}

impl FromStr for ApiGroup {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_lowercase().as_str() {
            "hccl" => Ok(Self::Hccl),
            "hlthunk" => Ok(Self::Hlthunk),
            "synapse" => Ok(Self::Synapse),
            _ => Err(Error::setting(
                "API group",
                format!("must be hccl, hlthunk or synapse, not {name:?}"),
            )),
        }
    }
}

/// What Gaudi's profiler records. The default is the host alone, with no API group, which costs least.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProfilerSettings {
    /// Whether the device is traced too.
    pub hardware_trace: bool,
    /// The groups of host calls to trace.
    pub api_groups: Vec<ApiGroup>,
}

impl ProfilerSettings {
    /// The content of the file that `HABANA_PROF_CONFIG` names.
    pub fn to_json(&self) -> Value {
        let group = |group| json!({"value": self.api_groups.contains(&group)});
        let host = json!({
            "api_group": {
                "HCCL": group(ApiGroup::Hccl),
                "HLTHUNK": group(ApiGroup::Hlthunk),
                "SYNAPSE": group(ApiGroup::Synapse),
            },
            "start_disabled": {"value": true},
        });
        let hardware = json!({
            "generalOptions": {
                "traceBufferSize": {"value": "0x8000000"},
                "profilePhase": {"value": "profileApi"},
            },
            "archProfileUnits": {
                "gaudi3": {"CS": {"enable": {"value": false}, "Gaudi3CSAdvancedProfiling": {"value": 0}}},
            },
        });
        json!({"Plugins": [
            {"name": "HostProfiler", "lib": "libhost_profiler.so", "enable": true, "values": host},
            {"name": "HwTrace", "lib": "libhw_trace.so", "enable": self.hardware_trace, "values": hardware},
        ]})
    }

    /// The variables to start the server with. Both paths are as the server sees them.
    pub fn variables<'a>(
        config_file: &'a str,
        trace_folder: &'a str,
    ) -> [(&'static str, &'a str); 4] {
        [
            ("HABANA_PROF_CONFIG", config_file),
            ("HABANA_PROFILE", "1"),
            ("VLLM_PROFILER_ENABLED", "full"),
            ("VLLM_TORCH_PROFILER_DIR", trace_folder),
        ]
    }
}
