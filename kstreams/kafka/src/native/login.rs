//! Keeps a client's OAUTHBEARER token fresh.
//!
//! librdkafka asks for tokens through a client's event queue, which nobody reads during a blocking
//! call, or ever for an admin client. So each client has a thread that hands it every new token.

use std::ffi::{CString, c_char};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::{ClientConfig, ClientContext};

use crate::tokens::source_of;
use kstreams_core::{Error, Result, Token};

/// How librdkafka reports the failure that it is given here.
pub(super) const NO_TOKEN: &str = "Failed to acquire SASL OAUTHBEARER token";
/// librdkafka logs in again a tenth of a token's life before its end, and needs the next by then.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Must be dropped before the client that it came from. That does not wait for the user's callback.
pub(crate) struct Login {
    client: Arc<Mutex<Option<Handle>>>,
    _stop: Sender<()>,
}

struct Handle(NonNull<sys::rd_kafka_t>);

// SAFETY: librdkafka's clients may be used from any thread.
unsafe impl Send for Handle {}

impl Login {
    /// `None` unless `config` comes from a connection with a token source.
    ///
    /// # Safety
    /// `client` outlives the result.
    pub(super) unsafe fn start<C: ClientContext>(
        client: &Client<C>,
        config: &ClientConfig,
    ) -> Result<Option<Self>> {
        let Some(source) = source_of(config) else { return Ok(None) };
        let client = Arc::new(Mutex::new(NonNull::new(client.native_ptr()).map(Handle)));
        let (served, (stop, stopped)) = (client.clone(), crossbeam_channel::bounded(0));
        let serve = move || {
            let mut given = None;
            loop {
                let answer = source.token();
                if given.as_ref() != Some(&answer)
                    && let Some(client) = &*served.lock().unwrap_or_else(PoisonError::into_inner)
                {
                    match &answer {
                        Ok(token) => client.set_token(token),
                        Err(cause) => client.set_failure(cause),
                    }
                    given = Some(answer);
                }
                if stopped.recv_timeout(CHECK_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
            }
        };
        let thread = std::thread::Builder::new().name("kstreams-login".into());
        thread.spawn(serve).map_err(Error::processor)?;
        Ok(Some(Self { client, _stop: stop }))
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        *self.client.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

impl Handle {
    fn set_token(&self, token: &Token) {
        let value = c_text(token.expose());
        let extensions = token.extensions().iter().flat_map(|(name, value)| [name, value]);
        let extensions: Vec<_> = extensions.map(|text| c_text(text)).collect();
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        // Never shown, since it can quote the token.
        let mut complaint = [0 as c_char; 64];
        // SAFETY: the client is live while it has a handle. The call copies every string, and writes
        // no more than the buffer's length.
        let code = unsafe {
            sys::rd_kafka_oauthbearer_set_token(
                self.0.as_ptr(),
                value.as_ptr(),
                token.expires_at(),
                // Only for librdkafka's own messages. The broker goes by the token.
                c"the token's".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                complaint.as_mut_ptr(),
                complaint.len(),
            )
        };
        if code != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            self.set_failure("the token expired before the client had it");
        }
    }

    fn set_failure(&self, cause: &str) {
        let cause = c_text(cause);
        // SAFETY: the client is live while it has a handle, and the call copies the text.
        unsafe { sys::rd_kafka_oauthbearer_set_token_failure(self.0.as_ptr(), cause.as_ptr()) };
    }
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}
