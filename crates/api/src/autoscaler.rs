//! The rule that sizes a Fleet.

use serde::{Deserialize, Serialize};

use crate::{
    fleet::IntOrString,
    json::null_as_default,
    meta::{self, ObjectMeta, Time, impl_object},
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct FleetAutoscaler {
    #[serde(deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    pub spec: AutoscalerSpec,
    /// Absent until the controller's first pass.
    pub status: Option<AutoscalerStatus>,
}
impl_object!(FleetAutoscaler, FleetAutoscaler);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerSpec {
    pub fleet_name: String,
    pub policy: Policy,
    #[serde(deserialize_with = "null_as_default")]
    pub sync: SyncRule,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub r#type: PolicyType,
    pub buffer: Option<BufferPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum PolicyType {
    #[default]
    Buffer,
    Webhook,
    Counter,
    List,
    Wasm,
    Schedule,
    Chain,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BufferPolicy {
    pub buffer_size: IntOrString,
    pub min_replicas: i32,
    pub max_replicas: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncRule {
    #[serde(deserialize_with = "null_as_default")]
    pub fixed_interval: FixedInterval,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct FixedInterval {
    pub seconds: u32,
}

impl Default for FixedInterval {
    fn default() -> Self {
        Self { seconds: 30 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus {
    pub current_replicas: i32,
    pub desired_replicas: i32,
    pub last_scale_time: Option<Time>,
    pub able_to_scale: bool,
    pub scaling_limited: bool,
    pub last_applied_policy: String,
}
