//! Every bundled plugin as a third party would ship it. That each passes its check this way shows
//! that none has a private way in.

use dashr_distro as _;

dashr_sdk::export!();
