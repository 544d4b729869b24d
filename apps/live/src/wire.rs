//! The protobuf messages of the MirrorCache protocol. Operations with the same fields share a type.
//! Fields marked "ours" are additions, under numbers that MirrorCache does not use.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};

/// The priority of replies. Lower goes first.
pub const MEDIUM: i32 = 50;
/// The priority of publishes and deletes.
pub const LOW: i32 = 100;

/// One binary WebSocket message: `ProtoMessage`.
#[derive(Clone, PartialEq, Message)]
pub struct Envelope {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(btree_map = "string, string", tag = "2")]
    pub property: BTreeMap<String, String>,
    #[prost(int32, tag = "3")]
    pub priority: i32,
    #[prost(message, optional, tag = "4")]
    pub operation: Option<OneOfOperation>,
    #[prost(message, optional, tag = "5")]
    pub payload: Option<Payload>,
    /// Ours: why a request failed.
    #[prost(string, tag = "6")]
    pub error: String,
    /// Ours: asks for a reply to a publish.
    #[prost(bool, tag = "7")]
    pub acknowledge: bool,
}

impl Envelope {
    pub fn new(id: impl Into<String>, operation: Operation) -> Self {
        let operation = Some(OneOfOperation { kind: Some(operation) });
        Self { id: id.into(), operation, ..Self::default() }
    }

    pub fn kind(&self) -> Option<&Operation> {
        self.operation.as_ref()?.kind.as_ref()
    }

    pub fn kind_mut(&mut self) -> Option<&mut Operation> {
        self.operation.as_mut()?.kind.as_mut()
    }

    /// Marks a reply as `FAILURE`.
    pub fn fail(&mut self, reason: impl ToString) {
        self.error = reason.to_string();
        if let Some(operation) = self.kind_mut() {
            *operation.failed() = true;
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Payload {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub r#type: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub data: Bytes,
}

impl Payload {
    pub(crate) fn json(id: &str, object: &impl serde::Serialize) -> Self {
        let data = serde_json::to_vec(object).expect("our objects have only text keys");
        Self { id: id.to_owned(), r#type: "application/json".into(), data: data.into() }
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct OneOfOperation {
    #[prost(
        oneof = "Operation",
        tags = "100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, \
                116, 117, 118, 119, 120, 121"
    )]
    pub kind: Option<Operation>,
}

macro_rules! operations {
    ($($tag:tt $name:literal $variant:ident($body:ident),)*) => {
        #[derive(Clone, PartialEq, Oneof)]
        pub enum Operation {
            $(#[prost(message, tag = $tag)] $variant($body),)*
        }

        impl Operation {
            /// The name under which queue listings and metrics show it.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)* }
            }

            /// Its `status`. That is an enum of 0 and 1, which encodes as a bool does.
            pub fn failed(&mut self) -> &mut bool {
                match self { $(Self::$variant(body) => &mut body.failed,)* }
            }
        }
    };
}

operations! {
    "100" "CREATE_CHANNEL" CreateChannel(Create),
    "101" "DELETE_CHANNEL" DeleteChannel(Named),
    "102" "FIND_CHANNELS" FindChannels(FindChannels),
    "103" "CHANNEL_OPEN" ChannelOpen(Open),
    "104" "CHANNEL_CLOSE" ChannelClose(Named),
    "105" "CHANNEL_PUBLISH" ChannelPublish(Named),
    "106" "CHANNEL_DELETE" ChannelDelete(Delete),
    "107" "CHANNEL_CACHE" ChannelCache(CacheQuery),
    "108" "CHANNEL_HISTORY" ChannelHistory(HistoryQuery),
    "109" "CREATE_CHANNEL_GROUP" CreateGroup(Named),
    "110" "DELETE_CHANNEL_GROUP" DeleteGroup(Named),
    "111" "FIND_CHANNEL_GROUPS" FindGroups(FindGroups),
    "112" "CHANNEL_GROUP_OPEN" GroupOpen(OpenGroup),
    "113" "CHANNEL_GROUP_CLOSE" GroupClose(Named),
    "114" "CHANNEL_GROUP_ADD_CHANNEL" GroupAddChannel(GroupChannel),
    "115" "CHANNEL_GROUP_REMOVE_CHANNEL" GroupRemoveChannel(GroupChannel),
    "116" "CHANNEL_GROUP_PUBLISH" GroupPublish(Named),
    "117" "CHANNEL_GROUP_DELETE" GroupDelete(Delete),
    "118" "CHANNEL_GROUP_CACHE" GroupCache(CacheQuery),
    "119" "CHANNEL_GROUP_HISTORY" GroupHistory(HistoryQuery),
    "120" "GET_CLIENT_INFO" GetClientInfo(GetClientInfo),
    "121" "CHANNEL_INVITE" ChannelInvite(Invite),
}

/// Declares operation bodies, which all start with `status` and one string.
macro_rules! bodies {
    ($($(#[$doc:meta])* $body:ident($subject:ident) { $($fields:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, Message)]
        pub struct $body {
            #[prost(bool, tag = "1")]
            pub failed: bool,
            #[prost(string, tag = "2")]
            pub $subject: String,
            $($fields)*
        }
    )*};
}

bodies! {
    Named(name) {}
    Create(name) {
        #[prost(string, tag = "3")]
        pub r#type: String,
        #[prost(string, tag = "4")]
        pub visibility: String,
        /// Ours: a temporary channel outlasts its connection, until it is abandoned.
        #[prost(bool, tag = "5")]
        pub outlasts: bool,
    }
    FindChannels(filter) {
        #[prost(message, repeated, tag = "3")]
        pub channel: Vec<ChannelInfo>,
    }
    FindGroups(filter) {
        #[prost(message, repeated, tag = "3")]
        pub group: Vec<GroupInfo>,
    }
    Open(name) {
        #[prost(string, tag = "3")]
        pub flow: String,
        #[prost(string, tag = "4")]
        pub filter: String,
        /// Ours: the code of an invitation.
        #[prost(string, tag = "5")]
        pub code: String,
        /// Ours: send the cached objects first.
        #[prost(bool, tag = "6")]
        pub replay: bool,
        /// Ours: be listed among those who are there, and be sent that list.
        #[prost(bool, tag = "7")]
        pub presence: bool,
        /// Ours: the name to be listed under.
        #[prost(string, tag = "8")]
        pub display_name: String,
    }
    OpenGroup(name) {
        /// Ours: send the cached objects first.
        #[prost(bool, tag = "3")]
        pub replay: bool,
    }
    Delete(name) {
        #[prost(string, tag = "3")]
        pub payload_id: String,
        #[prost(string, tag = "4")]
        pub source_id: String,
    }
    CacheQuery(name) {
        #[prost(int32, repeated, tag = "3")]
        pub entity_id: Vec<i32>,
    }
    HistoryQuery(name) {
        #[prost(int64, tag = "3")]
        pub start_time: i64,
        #[prost(int64, tag = "4")]
        pub end_time: i64,
        #[prost(message, optional, tag = "5")]
        pub history: Option<HistoryInfo>,
    }
    GroupChannel(group) {
        #[prost(string, tag = "3")]
        pub channel: String,
    }
    /// Ours: admits one client, or whoever knows a code, to a private channel.
    Invite(name) {
        #[prost(string, tag = "3")]
        pub client_id: String,
        #[prost(string, tag = "4")]
        pub code: String,
        #[prost(string, tag = "5")]
        pub flow: String,
        #[prost(bool, tag = "6")]
        pub revoke: bool,
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct GetClientInfo {
    #[prost(bool, tag = "1")]
    pub failed: bool,
    #[prost(message, optional, tag = "2")]
    pub client_info: Option<ClientInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ClientInfo {
    #[prost(string, tag = "1")]
    pub client_id: String,
    /// Ours: the id that owns channels and is invited to them.
    #[prost(string, tag = "2")]
    pub identity: String,
    /// Ours.
    #[prost(bool, tag = "3")]
    pub read_only: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct MemberInfo {
    #[prost(string, tag = "1")]
    pub session_id: String,
}

/// Field 5, `member`, is always empty.
#[derive(Clone, PartialEq, Message)]
pub struct ChannelInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub visibility: String,
    #[prost(string, tag = "3")]
    pub r#type: String,
    #[prost(bool, tag = "4")]
    pub is_open: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct GroupInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "2")]
    pub is_open: bool,
    #[prost(message, repeated, tag = "3")]
    pub channel: Vec<ChannelInfo>,
    #[prost(message, repeated, tag = "4")]
    pub member: Vec<MemberInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HistoryInfo {
    #[prost(int64, tag = "1")]
    pub start_time: i64,
    #[prost(int64, tag = "2")]
    pub end_time: i64,
    #[prost(message, repeated, tag = "3")]
    pub log: Vec<LogEntry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LogEntry {
    #[prost(int32, tag = "1")]
    pub id: i32,
    #[prost(int64, tag = "2")]
    pub time: i64,
    #[prost(message, optional, tag = "3")]
    pub operation: Option<OneOfOperation>,
    /// Ours.
    #[prost(message, optional, tag = "4")]
    pub payload: Option<Payload>,
}
