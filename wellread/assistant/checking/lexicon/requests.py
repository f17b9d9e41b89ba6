"""How people phrase each kind of request. The patterns read folded text with no punctuation."""

# ruff: noqa: E501  (a line break would end an entry)

import regex

from wellread.assistant.checking.lexicon import either

_PLEASANTRY = either(
    """good (?:morning|afternoon|evening|day|night|job|work|to know); hi; hello; hey; hiya; howdy; greetings; yo
    (?:many )?thanks(?: a lot| so much| again| a million)?; thank you(?: very much| so much| again)?; thx; ty; cheers
    for (?:your|the|all the|all your) help; for (?:that|this|helping|everything); (?:i |much )?appreciated?(?: it)?
    ok(?:ay)?; alright; great; perfect; cool; nice(?: to meet you)?; awesome; excellent; got it; i see; understood
    (?:that|this)(?:'s| is| was) (?:very |really )?(?:all|it|great|helpful|perfect|useful|clear); that helps
    (?:that )?makes sense; (?:very )?helpful; never ?mind; no thanks; sorry; well done; wellread; for now
    (?:good ?)?bye; see you(?: later| soon| tomorrow)?; have a (?:good|nice|great) (?:day|evening|weekend|one)
    czesc; hej; witaj; dzien dobry; dziekuje(?: bardzo)?; dzieki; do widzenia; hallo; guten (?:tag|morgen|abend)
    danke(?: schon| sehr)?; vielen dank; tschuss; bonjour; salut; merci(?: beaucoup)?; au revoir; hola; buenos dias
    (?:muchas )?gracias; adios; ciao; buongiorno; buonasera; grazie(?: mille)?; ola; bom dia; (?:muito )?obrigad[oa](?: pela ajuda)?
    привіт; вітаю; добрии день; (?:дуже )?дякую; буваи
    до побачення; привет; здравствуите; спасибо; 你好; 您好; 谢谢你?; 再见; こんにちは; ありがとう(?:ございます)?"""
)
_SMALL_TALK = either(
    """how are you(?: doing)?(?: today)?; how's it going; what's up; (?:who|what) are you; (?:are )?you there; there; again
    what(?: else)? can you (?:do|help(?: me)? with)(?: for me)?; what do you do; what(?:'s| is) your name; help
    how (?:can|do) you help(?: me)?; how do you work; (?:can|could) you help(?: me)?; i have a question
    are you (?:a bot|a robot|an ai|human); you(?:'ve| have) been (?:very |really )?helpful; jak sie masz; kim jestes
    co potrafisz; wie geht(?: es dir|'?s); wer bist du; was kannst du; ca va; como estas; як справи; хто ти; 你是谁; 你好吗"""
)
SOCIAL = regex.compile(rf"(?:(?>(?:{_PLEASANTRY}|{_SMALL_TALK}) ))++")
PREAMBLE = regex.compile(
    rf"^(?:(?:{_PLEASANTRY}|please|now|then|and|also|so|just|kindly|(?:can|could|would|will) you|help me(?: to)?|let's"
    r"|i(?: want| need| would like|'d like) you to|prosze|czy mozesz|bitte|kannst du|будь ласка) |请|帮我)*+"
)

_WHEN = r"(?: (?:first|last|before|earlier|previously|so far|just now|again|today|at the (?:start|beginning)|you|me))*"
_TURN = r"(?:very )?(?:first|second|third|last|previous|earlier|original) (?:question|answer|message|reply|response)s?"
_CHAT = r"(?:our|this) (?:conversation|chat)"
CONVERSATION = regex.compile(
    either(
        rf"""what (?:did|have|was|were) (?:i|you|we)(?: just| first| last| been)? (?:ask|say|said|tell|told|answer|talk|discuss)(?:ed|ing)?{_WHEN}(?: about)?{_WHEN}(?: in {_CHAT})?
        (?:what (?:was|were|is)|repeat|remind me of|tell me|do you remember) (?:my|your) {_TURN}{_WHEN}
        what was the (?:first|last) (?:thing|question)(?: that)? (?:i|you) (?:asked|said|told){_WHEN}
        (?:remind me|tell me|do you remember) what (?:i|you|we)(?: just)? (?:asked|said|discussed|talked){_WHEN}(?: about)?
        (?:how many|what|which) questions (?:did|have) i ask(?:ed)?{_WHEN}; what are we (?:talking about|discussing)
        (?:summari[sz]e|recap|sum up) (?:{_CHAT}|what we(?:'ve| have)? (?:discussed|talked about)){_WHEN}
        repeat (?:that|what you(?: just)? said); say that again; what was my question{_WHEN}
        o co (?:cie )?(?:za)?pytal[ae]m(?: najpierw| wczesniej)?; jakie bylo moje (?:pierwsze|ostatnie) pytanie
        o czym rozmawialismy; was habe ich(?: dich)?(?: zuerst| gerade| vorhin)? gefragt; про що ми говорили
        was war meine (?:erste|letzte) frage; що я (?:за)?пита(?:в|ла)(?: спочатку| раніше)?; 我(?:刚才|之前)问了什么"""
    )
)

_LANGUAGE = either(
    """english; polish; german; french; spanish; italian; portuguese; dutch; ukrainian; russian; czech; swedish
    chinese; japanese; korean; arabic; hindi; turkish; greek; danish; norwegian; finnish; hungarian; romanian; hebrew
    vietnamese; thai; indonesian; mandarin; welsh"""
)
TRANSLATION = regex.compile(
    either(
        rf"""translate\b; how (?:do|would) (?:you|i) say .* in {_LANGUAGE}$; (?:give me|i need) an? (?:\w+ )?translation
        (?:say|put|render|convert|turn|rewrite|write(?= (?:it|that|this|the|out)\b)) .* (?:in|into|to) {_LANGUAGE}(?: for .*)?$
        (?:give me|i need|can i (?:get|have)) (?:an?|the) {_LANGUAGE} version\b; przetlumacz; ubersetze?\b; tradui[st]
        traduce\b; traduci\b; переклади\b; переведи; 翻译(?!.*[什吗谁]); 把.*翻译成"""
    )
)
_WRITING = either(
    """e ?mail; letter; message; note; memo; reply; response; draft; post; tweet; poem; haiku; story; speech; essay
    announcement; invitation; reminder; complaint; notice; template; proposal; advert(?:isement)?; ad; slogan; joke
    apology; request; script; agenda; follow up; limerick; song; bio; newsletter; text; sign"""
)
_FACTUAL = "summary|overview|list|table|answer|explanation|comparison|breakdown|timeline|total|account|report"
DRAFT = regex.compile(
    either(
        rf"""(?:write(?: \w+)??|compose|prepare|create|make|generate)(?: me| us| up)? (?:an?|some) (?:(?!summary|list|of|the|to)[\w']+ ){{0,3}}{_WRITING}s?\b(?! period| of)
        (?:write|compose|come up with)(?: me| us| up)? (?:an?|some|two|three) (?!(?:[\w']+ ){{0,3}}(?:{_FACTUAL})s?\b)
        draft (?:me|us|an?|the|my|some\w*)\b; write (?:back )?to (?:the|my|our|him|her|them)\b
        (?:rewrite|rephrase|reword|paraphrase|proofread)\b; turn (?:it|this|that) into an? (?:\w+ )?{_WRITING}\b
        (?:napisz|napisac|przygotuj) (?:\w+ ){{0,2}}(?:e ?mail|mail|list(?:u)?\b|wiadomosc|pismo|wiersz|odpowiedz na)
        (?:schreibe?|verfasse) (?:\w+ ){{0,3}}(?:mail|brief|nachricht|gedicht); (?:ecris|redige) (?:moi )?une? (?!resume)
        (?:escribe|redacta) (?:un correo|una carta|un mensaje); напиши (?:\w+ ){{0,2}}(?:лист|повідомлення|письмо|вірш)
        (?:写|起草)一?[封首篇]"""
    )
)
SUMMARY = regex.compile(
    either(
        r"""summari[sz]e\b; sum up\b; recap\b; tl ?dr\b; briefly summari[sz]e\b; (?:an? )?(?:summary|overview) of\b
        (?:give|write|draft|provide|make|show|i need|i want|i'd like|can i (?:get|have))(?: me| us)? (?:an?|the) (?:\w+ ){0,3}(?:summary|overview|gist|rundown|recap)\b(?! judg)
        (?:what are|give me|list) the (?:main|key) (?:points|takeaways|ideas)\b; what(?:'s| is) the gist\b
        what(?:'s| is) (?:(?:this|that|the) (?:\w+ )?(?:file|document|paper|report|article)|\w+ (?:md|txt|pdf|docx|html)) about$
        stresc; podsumuj; fasse? .*zusammen$; resumez? (?:le|la|les|moi|el|este|ce)\b; підсумуи; стисло перекажи; 总结; 概括"""
    )
)
_MANNER = either(
    r"""shorter; longer; friendlier; nicer; simpler; firmer; warmer; politer; clearer; formal; informal; polite; casual
    friendly; (?:more|less) (?:formal|polite|casual|friendly|concise|direct|professional|detailed|firm|urgent|\w+ful)"""
)
REVISION = regex.compile(
    either(
        rf"""(?:make|keep) (?:it|that|this|the (?:tone|{_WRITING})) .*; (?:a (?:bit|little) |much |even )?{_MANNER}(?: and {_MANNER})?
        (?:shorten|lengthen|expand|simplify|soften|polish|redo|sign|address|end|start) (?:it|that|this)\b.*; try again
        (?:add|remove|drop|mention|leave out|take out|replace|change) .*; (?:another|one more) (?:version|one)
        (?:(?:the )?same )?(?:in|into|to) {_LANGUAGE}(?: too| as well)?; krocej; skroc.*; kurzer; коротше; 短一点"""
    )
)
