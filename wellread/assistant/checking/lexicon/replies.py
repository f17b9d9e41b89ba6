"""How a model phrases what is no claim about the documents."""

# ruff: noqa: E501  (a line break would end an entry)

import regex

from wellread.assistant.checking.lexicon import either, words

_DOCUMENT = either(
    r"""documents?; docs; documentation; passages?; sources?; texts?; context; excerpts?; files?; notes?; information
    materials?; records?; table; code; docstring; lease; contract; agreement; policy; report; manual; handbook; guide
    article; paper; section; page; label; leaflet; minutes; recipe; memo; rules; terms; guidelines; study; authors?; \w+\.(?:md|txt|pdf|docx|html|py)"""
)
_THE_DOCUMENT = rf"(?:(?:the|this|these|your|that|both) )?(?:[\w'’-]+ ){{0,2}}?{_DOCUMENT}(?: \d{{1,3}})?(?: (?:you )?(?:provided|given|available|shared|above|i have))?"
_SAYS = "(?:(?:state|say|note|mention|specifie|specify|indicate|explain|read|confirm|stipulate|suggest|show|add|warn|stress|stresse|emphasi[sz]e|report|advise|caution|conclude|tell)s?(?: us)?|points? out|makes? (?:it )?clear|(?:is|are) (?:quite |very )?(?:clear|explicit)|puts it(?: this way)?)"
_OPENING = either(
    r"""sure(?: thing)?; certainly; of course; okay; ok; well; actually; in fact; in (?:short|summary|brief|other words)
    to (?:sum up|summari[sz]e|answer your question|clarify); overall; however; also; first; second; third; finally
    (?:un)?fortunately; importantly; notably; interestingly; crucially; basically; luckily; sadly; put simply; simply put
    in (?:a nutshell|plain \w+|practice|essence); on top of that; that said; by the way; for (?:context|reference|what it['’]s worth)
    as far as i can (?:tell|see); from what i (?:can see|can tell|found); to be (?:clear|precise); just so you know; good news; (?:good|great) question; hello; hi; (?:short )?answer; note; summary; sources?; sorry"""
)
FRAMING = regex.compile(
    rf"(?i)(?<![\w])(?:(?:according to|based on|as per|(?:as )?(?:\w+ed|shown|set out|written) in|in|per|from|see|looking at|going by|under) {_THE_DOCUMENT}(?=[,.:)]|$),?"
    rf"|according to(?: (?:[\w'’.-]+ ){{0,4}}[\w'’.-]+,|,| {_THE_DOCUMENT})"
    rf"|(?:{_THE_DOCUMENT}|it) (?:also |clearly |only )?{_SAYS}(?: that\b|[:,]| (?=the |you |[\"“]))"
    rf"|(?:the answer is|(?:please )?(?:note|(?:keep|bear) in mind|remember|be aware|it (?:turns out|appears|seems))(?= that)|it looks like|the (?:\w+ ){{1,2}}(?:news|point|thing|takeaway|answer|version)(?: here| to \w+)? is(?= that)|i (?:found|can see|can confirm)(?= that))(?: that)?"
    rf"|it(?: is|['’]s) (?:also )?(?:worth \w+ing(?: out)?|(?:important|good|useful) to \w+) that|as (?:i )?(?:said|mentioned|noted)(?: earlier| before)?,"
    rf"|(?<=^[\W\d]*)(?:{_OPENING}[*_]*[,:!]|not (?:quite|exactly|really)[.,:!])"
    r"|(?:według|zgodnie z|laut|gemäß|selon|según|згідно з|відповідно до) (?:\w+ ){0,2}\w+,)"
    r"|根据[^，,]{0,12}[，,]"
)
# What follows one of these in a summary are the document's topics.
DESCRIBES = regex.compile(
    rf"(?i)[\W\d]*(?:(?:\w+ )?\w+, )?(?:{_THE_DOCUMENT}|it|this|the (?:\w+ )?(?:part|chapter|rest))(?: also| then| \w+ly)? "
    r"(?:(?:cover|describe|discusse?|outline|list|explain|summari[sz]e|detail|trace|addresse?|present|introduce|concern|give|provide|record|document)s?"
    r"|(?:sets?|lays?|walks?|goes|deals?|focus(?:es)?|looks?|touch(?:es)?|ends|opens|closes|begins) (?:out|through|over|with|on|at)|is (?:about|an?))\b(?!.* that )"
)
_VERDICT_ENDS = r"[*_]*(?: ?[,.!:;—–，。]| - |\s*$)(?:\s*(?:it|they|you|he|she|there) (?:is|are|was|do|does|did|can|may|will)(?: ?not|n['’]t)?(?:\.|$))?"
VERDICT = regex.compile(
    rf"(?i)[\s*_]*(?:(?P<yes>yes|correct|that['’]s right|tak|ja|oui|sí|так|是的)|no|nie|nein|non|ні|不是){_VERDICT_ENDS}"
)
# A heading or lead-in that denies each item of its list.
FORBIDS = regex.compile(r"(?i)(?:\b(?:not|never|cannot|avoid)|n['’]ts?)(?: to)?(?: do)?\W*$")
YES_OR_NO_QUESTION = regex.compile(
    r"(?i)\W*(?:(?P<be>is|are|was|were)|do|does|did|can|could|may|must|will|should|has|have|czy|чи)\b"
)

_NOT = r"(?: not|n['’]t|not| never)(?: \w+ly| seem to| appear to)?"
_KNOWLEDGE = r"(?:information|details?|mention|answer|data|indication|reference|record|evidence|figure|access)"
DECLINE = regex.compile(
    "(?i)"
    + either(
        rf"""\b(?:{_DOCUMENT}|it|they|but|and|provided|available|have)(?: \d+| also)? do(?:es)?{_NOT} (?:say|state|indicate|discuss|describe|address|explain|tell|answer|talk about)\b
        \bdo(?:es)?{_NOT} (?:mention|specify|(?:say|state) (?:whether|if|how|wh\w+))\b
        \b(?:documents?|passages?|sources?|texts?|context|excerpts?|files?|notes|information)(?: \w+){{0,2}}? do(?:es)?{_NOT} (?:contain|include|provide|give|hold|have|cover|list|show|name|offer)\b
        {_NOT} (?:contain|include|provide|give|hold|have|offer) (?:\w+ ){{0,2}}{_KNOWLEDGE}; \bno (?:\w+ )?(?:information|mention|details)\b
        \bi(?: am|['’]m| do| did| can| could| was| have)?(?:{_NOT}|['’]t| unable)(?: able)?(?: to)? (?:know|find|found|see|tell|say|answer|determine|confirm|locate|sure|certain|help)\b
        {_NOT} (?:mentioned|specified|stated|described|discussed|addressed)\b; \bnot enough {_KNOWLEDGE}
        {_NOT} (?:\w+ )?(?:in|from) (?:the|these|your) (?:\w+ )?(?:documents?|passages?|sources?|context|notes|files)\b
        \b(?:documents|passages|sources|excerpts)(?: \w+)? (?:only (?:cover|discuss|describe|concern)|are (?:only )?about)\b
        \b(?:none of|nothing in|neither of) {_THE_DOCUMENT}; \b(?:says?|found) nothing\b; \b(?:is|are) silent (?:on|about)
        ^\W*(?:unknown|not (?:found|known)|no answer)\W*$; \bnie wiem\b; \bbrak informacji; \bnie (?:ma|zawiera\w*|znalaz\w+|mam) (?:\w+ )?(?:informacj|odpowiedz)
        \bdokument\w* nie (?:mówi|poda|wspomina); \bich weiß (?:es )?nicht; \bkeine (?:information|angabe|antwort)
        \bno (?:he |se )?(?:encontr|encuentr|tengo|hay|contiene)\w* (?:\w+ )?(?:informaci|dato|nada); \bnon (?:ho trovato|trovo|lo so)\b
        \b(?:ne|n['’]ai) (?:pas |rien )?trouv\w+; \baucune (?:information|mention); \b(?:steht|finde ich|sagen|sagt) (?:\w+ ){{0,4}}nichts\b
        \bje ne sais pas; \bne (?:précise|mentionne)\w* pas; \bno (?:lo )?sé\b; \bno (?:menciona|especifica); не знаю
        (?:немає|не містять|не містить|нет) (?:інформації|відповіді|информации); 不知道; (?:没有|未)(?:提到|提及|说明|找到|相关)"""
    )
)
# What follows one of these is a topic or a condition, and asserts nothing.
OFFER = regex.compile(
    r"(?i)\W*(?:please |just |and |but |so |or )?"
    + either(
        r"""let me (?:know|check|look|search|see|explain|help); feel free(?= to (?:ask|reach|let|get|contact|come back|send|share|tell|follow|add|upload|paste|rephrase|say|drop|message|give)\b); (?:don['’]t|do not) hesitate; if you(?: have| need| want| would|['’]d| can| share| tell| like| give| add \w+ (?:file|doc))
        i(?: can| could|['’]d be| would be|['’]m| am|['’]ll| will)(?: also| only)? (?:happy|glad|here|help|assist|answer|search|look|summari[sz]e|draft|translate|try|check|cite|quote)
        i(?: can| could|['’]d be (?:happy|glad) to)(?: also)? (?!also|confirm|assure|tell|say|see|guarantee|promise|report|offer)\w+\b
        if (?:it|that|this|so)(?: would|['’]d| is|['’]s)?(?: be)? (?:help|useful); (?:just|go ahead and) (?:ask|say|tell me); (?:that|this) (?:will|would) help me
        (?:you can|you could) (?:also )?ask me; ask me; tell me (?:which|what|more); (?:i )?hope (?:this|that) helps
        you (?:may|might|could) (?:want to |wish to |need to )?(?:check|ask|consult|contact|try|rephras)\w*; try (?:rephrasing|asking|adding)
        i(?: would|['’]d)? (?:recommend|suggest) (?:check|ask|consult|contact)ing; melden? (?:dich|sie sich); sag(?:en sie)? (?:mir )?bescheid; n['’]hésite[sz]? pas; no dudes? en; avísame
        (?:wenn|falls) (?:du|sie) (?:\w+ ){0,2}fragen; si (?:vous avez|tu as) (?:\S+ )?\S*(?:autres )?questions; si tienes? (?:\w+ ){0,2}(?:preguntas?|dudas?)
        daj (?:mi )?znać; mogę (?:ci )?pomóc"""
    )
)
REFERRAL = regex.compile(
    r"(?i)\W*(?:(?:and|but|so|please|for \w+(?: \w+){0,3},) )*"
    + either(
        r"""(?:(?:you|it|i|your best \w+|the \w+ (?:way|thing|option))(?:['’]\w+)? (?:(?:may|might|could|can|should|would|will|is|be|have|need|want|wish|to|best|better|worth|wise|a good idea|recommend|suggest|advise|you|try|also|\w+ly) )*|try |consider |best to )?(?:ask|check|double-check|consult|contact|call|phone|email|speak|talk|refer|confirm|look|reach(?:ing)? out|get(?:ting)? in touch)(?:ing)?\b
        (?:[\w'’-]+ ){1,7}(?:can|could|may|might|should|would|will) (?:\w+ly )?(?:be able to )?(?:tell|help|advise|know|confirm|answer|clarify|be the (?:best|right)|have (?:that|this|more|the answer))\b"""
    )
)
WISH = regex.compile(
    r"(?i)\W*(?:and |so )?"
    + either(
        r"""happy \w+ing; (?:good|best of) luck; have (?:fun|an? \w+ \w+\W*$); safe \w+\W*$; all the best; congratulations
        (?:i )?(?:hope|wish)\w*; (?:many )?thanks?(?: you)?(?: so much)? for; (?:i['’]m |i am )?(?:glad|sorry|pleased) (?:to|for|about|i|it|you)\b
        (?:that['’]s|that is|what) an? (?:\w+ ){1,3}(?:question|point|idea|thought|thing to \w+)\W*$
        (?:my )?apologies for; enjoy(?: the rest of)?(?: the| your)? \w+(?= (?:in|on|at|with|there)\b|\W*$)"""
    )
)
ASKS_THE_USER = regex.compile(
    r"(?i)\W*(?:(?:so|and|or|but) )?(?:(?:just|to|if|before|so|for|when you say|by|sorry) [^,]{0,60}, )?"
    r"(?:(?:do|did|would|are|were|could|can|will|have) you|(?:may|can|could) i|is (?:this|it|that|your question) (?:about|for)"
    r"|would (?:it|that|an? \w+)(?: \w+)? (?:help|be)|(?:is|are|was|does|do|has|will)(?= .*\b(?:your?|or)\b)|shall i|should i|is there|which|what|how|who|where|when|anything|want me|need|does (?:that|this))\b"
)
PLEASANTRIES = words(
    """hello hi hey greetings good morning afternoon evening day night thanks thank welcome glad happy pleasure nice
    great wonderful lovely meet help helpful assist assistance sure course certainly absolutely okay ok alright problem
    worries sorry apologize apologies afraid unfortunately confusion mistake goodbye bye see later soon take care luck
    hope question ask answer anything else more further today time anytime any here well fine doing ready very much
    please understand understood got assistant ai wellread document file note source citation cite search find look
    information summarize summarise summary draft translate check explain read provide based need know like let hear
    useful back again enjoy rest most all things work right clear come collection own quote passage message email
    cześć witaj dzień dobry dziękuję proszę bardzo mogę pomóc czym ci dzisiaj dziś ma sprawy miłego dnia widzenia
    hallo guten tag morgen danke gern gerne geschehen bitte kann ich ihnen dir helfen heute tschüss bonjour merci rien
    comment puis je vous aider hola gracias nada cómo puedo ayudarte ayudar привіт вітаю добрий день дякую будь ласка
    чим можу я вам допомогти 你 您 好 谢 不 客 气 我 可 能 帮 助 什 么 再 见 请 问 需 很 高 兴"""
)
_TOLD = "(?:asked|asking|said|told|mentioned|wrote|answered|replied|explained|discussed|discussing|talked|talking|wanted to know|gave|covered)"
RECOLLECTION = regex.compile(
    "(?i)"
    + either(
        rf"""\b(?P<who>you|i|we)(?:['’]ve| have| had| were| was| are)?(?: \w+ly| just| first| then| also| last| been)? {_TOLD}\b
        \b(?P<who>your|my) (?:very )?(?:first|second|third|last|previous|earlier|original|initial|next|latest) (?:question|message|answer|reply|response)
        \b(?P<who>you)(?: have not| haven['’]t| did not| didn['’]t) ask(?:ed)?; \b(?P<who>our) conversation
        \b(?:za)?pyta[łl][ae]ś; \b(?:du hast|sie haben)(?= .*gefragt); \b(?:ви|ти) (?:за)?пита\w+; [你您](?:刚才|之前)?问"""
    )
)
ABOUT_TALK = words(
    """ask question answer say tell mention reply response explain discuss talk conversation chat message earlier
    previously previous first last second then just before initially originally far want know whether start begin yet
    najpierw wcześniej zuerst gefragt nach спочатку"""
)
HEADINGS = words(
    """summary overview key main point detail answer source reference note conclusion background item description value
    following follows below breakdown brief quick short found relevant say thing step term condition fact topic aspect
    responsibility option category feature comparison calculation takeaway highlight important useful setting
    guide guideline guidance rule requirement arrangement procedure instruction history advice practical basic policy"""
)
