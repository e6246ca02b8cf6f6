# Every setting with its default. Copy this file to config.yaml, and uncomment what you change.
# Made by `qunyou settings sample`.

# The groups that it serves, and whatever differs in a chat.
chats:
  # group:20001: {}
  # group:20002: {trigger: {mode: smart}}
  # private:10001: {proactive: {enabled: true}}

# 启用: Off silences the bot, or one chat.
# enabled: true

# 名字: What the bot is called.
# name: "小友"

# 主人: The operators' QQ numbers.
# owners: []

# 时区: The chats' time zone, whatever the server's is.
# timezone: "Asia/Shanghai"

# 人设: A built-in persona, or `personas/NAME.md`.
# persona: "default"

# 违禁词: Text with one of these is never sent. A `.txt` file holds one a line.
# blocked_words: []

# QQ 连接: The link to the protocol end.
onebot:
  # 协议端地址: The protocol end: `ws://…` to connect to it, or its `http://…` API along with `listen`.
  # url: ""
  # 监听地址: `HOST:PORT` where it connects, or posts events, to us.
  # listen: ""
  # 访问令牌: Its access token. Better kept in `.env` as `ONEBOT_TOKEN`.
  # token: ""

# 模型: The model for each role.
models:
  # 对话模型: Writes what the bot says.
  # chat: null
  # 工具模型: If set, picks tools; `chat` writes the words.
  # tools: null
  # 插话判断模型: Judges whether to join in. Small and quick.
  # gate: null
  # 主动思考模型: Thinks before the bot speaks first.
  # thought: null
  # 记忆模型: Consolidates memory and learns expressions.
  # memory: null
  # 识图模型: Describes images that `chat` can't see.
  # vision: null
  # 联网搜索模型: A model that searches the web.
  # search: null
  # 向量模型: Adds search by meaning.
  # embedding: null
  # 绘图模型: Draws and edits images.
  # image: null
  # 语音合成模型: Turns text into speech.
  # speech: null
  # 语音识别模型: Turns voice messages into text.
  # transcription: null

# 预算: Daily caps on model use.
budget:
  # 每日 token 上限: Tokens a day over all processes; a cached one counts a tenth. 0 lifts the cap.
  # daily_tokens: 2000000
  # 每日金额上限（元）: Yuan a day, where prices are known. 0: none.
  # daily_yuan: 0
  # 单个聊天每日 token 上限: Tokens a day for any one chat. 0: none.
  # chat_daily_tokens: 0
  # 每日绘图上限: Images drawn or edited a day. 0 lifts the cap.
  # daily_images: 20

# 服务范围: Who is served.
access:
  # 服务哪些群: The groups under `chats`, or every group that it is in.
  # groups: "listed"
  # 谁能私聊: `listed` means the owners and the private chats under `chats`.
  # private: "listed"
  # 屏蔽的 QQ 号: Their messages are dropped unarchived.
  # blocked: []
  # 未启用提示: Said, at most once a day, when it is addressed in a chat it doesn't serve.
  # notice: ""

# 频率限制: How much it will answer.
limits:
  # 每人每分钟回复上限: Turns a minute for one member. 0 lifts any limit here.
  # replies_per_member_per_minute: 6
  # 每人每日回复上限: Turns a day for one member.
  # replies_per_member_per_day: 200
  # 每分钟发送上限: Messages a minute for the whole account.
  # sends_per_minute: 30
  # 防机器人对聊轮数: Quick turns in a row with one sender (three times that in private) before ignoring them.
  # bot_loop_turns: 20
  # 同时处理的对话数: Turns that run at once, over all chats.
  # concurrent_turns: 4

# 回复: How replies are made and shaped.
reply:
  # 模拟打字: Bubbles after the first wait 0.2–5 s, by length.
  # typing: true
  # 私聊合并等待（秒）: In private, lines this close make one turn.
  # merge_seconds: 3
  # 最多分几条: Bubbles that one reply may take.
  # max_bubbles: 4
  # 合并转发字数: A longer answer goes as a forwarded bundle.
  # bundle_characters: 600
  # 上下文条数: Most messages of history in a prompt.
  # history_messages: 100
  # 上下文 token 上限: Most tokens of history in a prompt.
  # history_tokens: 6000

# 脱敏: What is masked, except in an owner's private chat.
redact:
  # 隐去 API 密钥: Mask what looks like an API key.
  # api_keys: true
  # 隐去密码: Mask a password that is given with its value.
  # passwords: true
  # 隐去 root 登录: Mask logins such as `root@host`.
  # root_logins: true
  # 隐去 IP 地址: Mask IP addresses other than loopback.
  # ip_addresses: true
  # 隐去端口: Mask ports named as such, or after such an address.
  # ports: true
  # 隐去 QQ 号: Mask known people's QQ numbers, and any number introduced as one.
  # qq_numbers: true

# 聊天记录: The record of messages.
archive:
  # 聊天记录保留天数: Days of messages to keep. 0: for ever.
  # keep_days: 0

# 指令: Chat commands.
commands:
  # 指令需要 @: In groups, obey commands only with an @: for groups with other bots.
  # need_mention: false

# 工具: What the model may do.
tools:
  # 启用的工具: Tool names or patterns such as `mcp_*`. `default` is the default set; `all`, every tool.
  # enabled: ["default"]
  # 停用的工具: Names or patterns to leave out even so.
  # disabled: []

# 触发: What wakes the bot.
trigger:
  # 模式: `strict`: only when addressed.
  # mode: "strict"
  # 触发词: A line with one of these addresses it.
  # words: []
  # 叫名字也算: Its bare name counts as a trigger word.
  # name_wakes: false
