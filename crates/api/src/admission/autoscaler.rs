use serde_json::Value;

use crate::{
    autoscaler::{BufferPolicy, FleetAutoscaler, PolicyType, SyncRule},
    field::Problems,
    fleet::{IntOrString, percentage},
    json,
    kinds::Kind,
    schema::Schema,
};

pub fn set_defaults(object: &mut Value) {
    // Only `sync` may be blank: a `maxReplicas` of 0 deserves its own message.
    let mut blanked = serde_json::json!({"spec": {"sync": object["spec"]["sync"]}});
    Schema::of(Kind::FleetAutoscaler).drop_blanks(&mut blanked);
    let mut sync = blanked["spec"]["sync"].take();
    if let (Ok(rule), true) = (json::decode::<Option<SyncRule>>(&sync), object["spec"].is_object()) {
        json::set_default(&mut sync["type"], "FixedInterval");
        sync["fixedInterval"]["seconds"] = rule.unwrap_or_default().fixed_interval.seconds.into();
        object["spec"]["sync"] = sync;
    }
}

pub fn check(autoscaler: &FleetAutoscaler, problems: &mut Problems) {
    let policy = &autoscaler.spec.policy;
    match (policy.r#type, &policy.buffer) {
        (PolicyType::Buffer, Some(buffer)) => check_buffer(buffer, problems),
        (PolicyType::Buffer, None) => {
            problems.required("spec.policy.buffer", "buffer policy config params are missing")
        }
        (other, _) => problems.unsupported("spec.policy.type", format!("{other:?}"), &["Buffer"]),
    }
}

fn check_buffer(buffer: &BufferPolicy, problems: &mut Problems) {
    let BufferPolicy { buffer_size, min_replicas: min, max_replicas: max } = buffer;
    let mut refuse_if = |is_wrong: bool, field: &str, value: Value, detail: &str| {
        if is_wrong {
            problems.invalid(format_args!("spec.policy.buffer.{field}"), value, detail);
        }
    };
    refuse_if(min > max, "minReplicas", (*min).into(), "minReplicas should be smaller than maxReplicas");
    match buffer_size {
        IntOrString::Int(size) => {
            refuse_if(*size < 1, "bufferSize", (*size).into(), "must be greater than 0");
            let detail = "maxReplicas should be bigger than or equal to bufferSize";
            refuse_if(max < size, "maxReplicas", (*max).into(), detail);
            let detail = "minReplicas should be bigger than or equal to bufferSize";
            refuse_if(*min != 0 && min < size, "minReplicas", (*min).into(), detail);
        }
        IntOrString::String(text) => {
            let detail = "bufferSize should be between 1% and 99%";
            refuse_if(percentage(text).is_none(), "bufferSize", text.as_str().into(), detail);
            refuse_if(*min < 1, "minReplicas", (*min).into(), "must be at least 1 when bufferSize is a percentage");
        }
    }
}
