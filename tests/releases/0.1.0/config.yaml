chats:
  group:20001:
    persona: cat
    trigger:
      mode: smart
  private:10001:
    proactive:
      enabled: true
expressions:
  every_lines: 10
limits:
  bot_loop_turns: 0
  replies_per_member_per_minute: 0
  sends_per_minute: 0
memory:
  live: false
models:
  chat:
    model: chat
    url: http://127.0.0.1:39621/v1
onebot:
  avatar_url: http://127.0.0.1:40503/avatar
  token: ''
  url: ws://127.0.0.1:34381
owners:
- 10001
reply:
  merge_seconds: 0
  typing: false
requests:
  enabled: true
