//! The size that an autoscaler wants its Fleet to have.

use stadion_api::{
    autoscaler::{BufferPolicy, Policy, PolicyType},
    fleet::{IntOrString, Totals, percentage},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub replicas: i32,
    /// The policy's minimum or maximum decided, and not demand.
    pub is_limited: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PolicyError {
    #[error("policy type {0:?} is not supported")]
    Unsupported(PolicyType),
    #[error("the Buffer policy needs a bufferSize that is a number, or from 1% to 99%")]
    BadBuffer,
}

pub fn decide(policy: &Policy, fleet: &Totals) -> Result<Decision, PolicyError> {
    match policy.r#type {
        PolicyType::Buffer => {
            policy.buffer.as_ref().and_then(|buffer| keep_buffer(buffer, fleet)).ok_or(PolicyError::BadBuffer)
        }
        other => Err(PolicyError::Unsupported(other)),
    }
}

fn keep_buffer(policy: &BufferPolicy, fleet: &Totals) -> Option<Decision> {
    let allocated = i64::from(fleet.allocated_replicas);
    let wanted = match &policy.buffer_size {
        IntOrString::Int(size) => allocated + i64::from(*size),
        IntOrString::String(text) => {
            let busy_share = 100 - percentage(text)?;
            (allocated * 100 + busy_share - 1) / busy_share
        }
    };
    let replicas = wanted.max(policy.min_replicas.into()).min(policy.max_replicas.into());
    Some(Decision { replicas: replicas as i32, is_limited: replicas != wanted })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buffer_sits_on_top_of_allocated_servers_within_limits() {
        let percent = |text: &str| IntOrString::String(text.into());
        for (buffer_size, allocated_replicas, replicas, is_limited) in [
            (IntOrString::Int(5), 10, 15, false),
            (IntOrString::Int(1), 0, 2, true),
            (IntOrString::Int(5), i32::MAX, 100, true),
            (percent("30%"), 7, 10, false),
            (percent("30%"), 8, 12, false),
            (percent("30%"), 0, 2, true),
        ] {
            let buffer = Some(BufferPolicy { buffer_size, min_replicas: 2, max_replicas: 100 });
            let fleet = Totals { allocated_replicas, ..Totals::default() };
            assert_eq!(decide(&Policy { buffer, ..Policy::default() }, &fleet), Ok(Decision { replicas, is_limited }));
        }
    }
}
