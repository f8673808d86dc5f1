name: hybrid
description: The kernel, with four tools also called directly, for long payloads and weaker models
extends: rlm
