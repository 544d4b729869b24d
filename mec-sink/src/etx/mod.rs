//! Verizon's ETX: the Partner API, the registered device and the broker connection made from it.

mod device;
mod link;
mod partner;

pub use device::RegistrationSettings;
pub use link::{EtxLink, EtxSettings};
pub use partner::{ApiError, Partner, PartnerSettings};
