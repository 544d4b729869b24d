//! Sorts the client's errors into those worth retrying and those that are not.

use std::fmt::Display;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use kstreams_core::Error;

pub(super) fn from_code(action: impl Display, code: Code, cause: impl Display) -> Error {
    let (action, cause) = (action.to_string(), cause.to_string());
    match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::InvalidSessionTimeout
        | Code::InvalidTransactionTimeout
        | Code::InvalidTopic
        | Code::InvalidPartitions
        | Code::InvalidReplicationFactor
        | Code::InvalidConfig
        | Code::InvalidRecord
        | Code::MessageSizeTooLarge
        | Code::OffsetMetadataTooLarge
        | Code::PolicyViolation
        | Code::UnsupportedFeature => Error::Refused { action, cause },
        Code::InvalidTimestamp => {
            let advice = "check this host's clock, and the topic's message.timestamp settings";
            Error::Refused { action, cause: format!("{cause}; {advice}") }
        }
        Code::UnsupportedCompressionType | Code::UnsupportedForMessageFormat => {
            let advice = "if the service does not take lz4, set compression.type to gzip or none";
            Error::Refused { action, cause: format!("{cause}; {advice}") }
        }
        // The client's own words blame a newer instance, which is the rarest cause.
        Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch => {
            let cause = "another instance took this one for dead while it was out of the group, the \
                         transaction outlasted transaction_timeout, or a copy of this state folder \
                         is in use";
            Error::Kafka { action, cause: cause.into() }
        }
        Code::InconsistentGroupProtocol => {
            let cause = "the group still has members of an earlier release or of another program";
            Error::Kafka { action, cause: cause.into() }
        }
        _ => Error::Kafka { action, cause },
    }
}

/// For `map_err` on a client call.
pub(super) fn to(action: impl Display) -> impl FnOnce(KafkaError) -> Error {
    move |error| match error {
        // The error's own text would show the value, which may be a password.
        KafkaError::ClientConfig(_, problem, name, value) => {
            let problem =
                problem.trim_end_matches('\0').replace(&format!("\"{value}\""), "(hidden)");
            Error::Config(format!("Kafka property {name}: {problem}"))
        }
        KafkaError::ClientCreation(problem) => Error::Config(problem),
        KafkaError::Nul(_) => Error::Config("a Kafka setting holds a NUL character".into()),
        KafkaError::Transaction(error) => from_code(action, error.code(), error.string()),
        error => from_code(action, error.rdkafka_error_code().unwrap_or(Code::Unknown), error),
    }
}
